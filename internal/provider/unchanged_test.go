package provider

import (
	"reflect"
	"testing"

	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
)

// The shortcut stands in for the framework only as long as this holds.
func TestTheShortcutKnowsAllThatTheSchemasDoToAPlan(t *testing.T) {
	for typeName, s := range New(Settings{}).shortcuts(t.Context()) {
		if len(s.defaults) == 0 || len(s.schema.Blocks) > 0 {
			t.Errorf("%s has %d known defaults and %d blocks", typeName, len(s.defaults), len(s.schema.Blocks))
		}
		var inspect func(path string, part reflect.Value)
		inspect = func(path string, part reflect.Value) {
			has := func(name string) bool { return part.FieldByName(name).IsValid() && !part.FieldByName(name).IsZero() }
			if _, known := s.defaults[path[min(len(path), 1):]]; has("PlanModifiers") || has("Default") && !known {
				t.Errorf("%s%s has a plan modifier or a default that the shortcut would miss", typeName, path)
			}
			if has("NestedObject") {
				inspect(path+"[]", part.FieldByName("NestedObject"))
			}
			if has("Attributes") {
				attributes, _ := reflect.TypeAssert[map[string]schema.Attribute](part.FieldByName("Attributes"))
				for name, attribute := range attributes {
					inspect(path+"."+name, reflect.ValueOf(attribute))
				}
			}
		}
		inspect("", reflect.ValueOf(s.schema))
	}
}

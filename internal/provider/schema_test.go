package provider

import (
	"regexp"
	"testing"

	"github.com/hashicorp/terraform-plugin-go/tfprotov6"
)

var (
	tellsDefault = regexp.MustCompile(`(?i)default|left out|\bneed(s|ed)\b`)
	tellsChange  = regexp.MustCompile(`(?i)\bchange|grows`)
)

func TestEveryAttributeIsDescribed(t *testing.T) {
	all, err := New(Settings{}).Server().GetProviderSchema(t.Context(), &tfprotov6.GetProviderSchemaRequest{})
	if err != nil || len(all.Diagnostics) > 0 {
		t.Fatal(err, all.Diagnostics)
	}
	var check func(path string, attributes []*tfprotov6.SchemaAttribute, managed bool)
	check = func(path string, attributes []*tfprotov6.SchemaAttribute, managed bool) {
		for _, a := range attributes {
			switch name := path + "." + a.Name; {
			case a.Description == "":
				t.Errorf("%s has no description", name)
			case a.NestedType != nil:
				check(name, a.NestedType.Attributes, managed)
			case managed && a.Optional && !tellsDefault.MatchString(a.Description):
				t.Errorf("%s does not tell its default: %s", name, a.Description)
			case managed && (a.Optional || a.Required) && !tellsChange.MatchString(a.Description):
				t.Errorf("%s does not tell what a change does: %s", name, a.Description)
			}
		}
	}
	check("provider", all.Provider.Block.Attributes, false)
	for name, s := range all.ResourceSchemas {
		check(name, s.Block.Attributes, true)
	}
	for _, schemas := range []map[string]*tfprotov6.Schema{all.DataSourceSchemas, all.ListResourceSchemas} {
		for name, s := range schemas {
			check(name, s.Block.Attributes, false)
		}
	}
	for name, action := range all.ActionSchemas {
		check(name, action.Schema.Block.Attributes, false)
	}
}

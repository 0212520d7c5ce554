package server

import (
	"testing"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/types"
)

func TestAPathAsUserDataIsAWarning(t *testing.T) {
	for text, warnings := range map[string]int{
		"cloud-init.yaml": 1, "./files/db.yml": 1, `C:\infra\node.ign`: 1, "../init.sh.tftpl": 1,
		"": 0, "#cloud-config\nruncmd: [a.sh]": 0, "#!/bin/sh\n./a.sh": 0, `{"ignition":{}}`: 0, "role=db": 0, "https://example.com/a.yaml": 0,
	} {
		for _, m := range []model{{UserData: types.StringValue(text)}, {UserDataWO: types.StringValue(text)}} {
			var diags diag.Diagnostics
			if m.validateUserData(&diags); diags.HasError() || len(diags) != warnings {
				t.Errorf("%q: got %v, want %d warnings", text, diags, warnings)
			}
		}
	}
}

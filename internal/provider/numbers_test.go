package provider

import (
	"strings"
	"testing"

	"github.com/hashicorp/terraform-plugin-go/tfprotov6"
)

func TestNumbersMustBeWhole(t *testing.T) {
	server := New(Settings{}).Server()
	for _, c := range []struct{ typeName, config, want string }{
		{"berth_server", `{"name": "a", "cpus": 2}`, ""},
		{"berth_server", `{"name": "a", "cpus": 1.5}`, "for cpus: 1.5 is not a whole number"},
		{"berth_server", `{"name": "a", "memory_mib": 1e30}`, "for memory_mib: 1e+30 is out of range"},
		{"berth_server", `{"name": "a", "volumes": [{"volume_id": "a", "lun": 0.5}]}`, "for lun: 0.5 is not a whole number"},
		{"berth_server", `{"name": "a", "vsphere": {"cores_per_socket": 2.5}}`, "for cores_per_socket: 2.5 is not a whole number"},
		{"berth_volume", `{"name": "a", "size_gib": 0.5}`, "for size_gib: 0.5 is not a whole number"},
	} {
		resp, err := server.ValidateResourceConfig(t.Context(), &tfprotov6.ValidateResourceConfigRequest{
			TypeName: c.typeName, Config: &tfprotov6.DynamicValue{JSON: []byte(c.config)},
		})
		if err != nil {
			t.Fatal(err)
		}
		var got []string
		for _, d := range resp.Diagnostics {
			got = append(got, d.Summary+": "+d.Detail)
		}
		if len(got) != min(len(c.want), 1) || !strings.Contains(strings.Join(got, ""), c.want) {
			t.Errorf("%s: got %q, want %q", c.config, got, c.want)
		}
	}
}

func TestTheProvidersNumbersMustBeWhole(t *testing.T) {
	resp, err := New(Settings{}).Server().ValidateProviderConfig(t.Context(), &tfprotov6.ValidateProviderConfigRequest{
		Config: &tfprotov6.DynamicValue{JSON: []byte(`{"max_concurrent_disruptions": 1.5}`)},
	})
	if err != nil || len(resp.Diagnostics) != 1 || !strings.Contains(resp.Diagnostics[0].Detail, "1.5 is not a whole number") {
		t.Errorf("got %+v, %v", resp, err)
	}
}

//go:build !live

package acceptance

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
)

// match is an object that a query found.
type match struct {
	Address  string
	Name     string `json:"display_name"`
	Identity identity
	Object   struct {
		Name   string
		Labels map[string]string
	} `json:"resource_object"`
}

func listBlock(kind, name, config string, arguments ...string) string {
	return block(fmt.Sprintf("list %q %q", kind, name), append(arguments, "provider = berth", "config {\n"+config+"\n}")...)
}

// query returns the matches by the name of their list block.
func (s *scene) query(blocks ...string) map[string][]match {
	s.t.Helper()
	s.must(s.workspace.Write("main.tfquery.hcl", strings.Join(blocks, "")))
	found := map[string][]match{}
	for line := range strings.Lines(s.run("query", "-json")) {
		var message struct {
			Match *match `json:"list_resource_found"`
		}
		s.must(json.Unmarshal([]byte(line), &message))
		if m := message.Match; m != nil {
			name := m.Address[strings.LastIndex(m.Address, ".")+1:]
			found[name] = append(found[name], *m)
		}
	}
	return found
}

func TestQuery(t *testing.T) {
	onTerraform(t, platforms, func(s standIn) {
		const red = `labels = { team = "red" }`
		s.configure(volume("db-data", red), volume("spare", `labels = { team = "blue" }`),
			server("db", red, listing("db-data"), `description = "kept"`, is("user_data", "#cloud-config\n")))
		s.applyAtOnce()
		s.must(s.operator.createServer(s.ctx, "app", s.image, s.network))
		s.addForeignVolume("pvc", "app", 3)
		s.must(s.operator.editVolume(s.ctx, "pvc", label("team", "red")))
		s.loseState()
		s.configure()
		s.rig.resetRecords()
		everything := listBlock("berth_server", "servers", "") + listBlock("berth_volume", "volumes", "")

		found := s.query(everything,
			listBlock("berth_server", "server_prefix", `name_prefix = "D"`), listBlock("berth_volume", "volume_prefix", `name_prefix = "db-"`),
			listBlock("berth_server", "red_servers", red, "include_resource = true"), listBlock("berth_volume", "red_volumes", red),
			listBlock("berth_volume", "two", "", "limit = 2"), listBlock("berth_server", "first_red", red, "limit = 1"),
			listBlock("berth_volume", "none", `labels = { team = "red", stage = "test" }`))
		names := map[string][]string{}
		for list, matches := range found {
			for _, m := range matches {
				names[list] = append(names[list], m.Name)
			}
		}
		wantEqual(s.scene, "matches", names, map[string][]string{
			"servers": {"app", "db"}, "volumes": {"db-data", "pvc", "spare"}, "server_prefix": {"db"}, "volume_prefix": {"db-data"},
			"red_servers": {"db"}, "red_volumes": {"db-data", "pvc"}, "two": {"db-data", "pvc"}, "first_red": {"db"},
		})
		for _, m := range found["servers"] {
			wantEqual(s.scene, "identity of "+m.Name, m.Identity, identity{"id": s.server(m.Name).ID})
		}
		for _, m := range found["volumes"] {
			wantEqual(s.scene, "identity of "+m.Name, m.Identity, identity{"id": s.volume(m.Name).ID})
		}
		for _, m := range found["red_servers"] {
			wantEqual(s.scene, "the included resource", m.Object.Name+" "+m.Object.Labels["team"], "db red")
		}

		s.must(s.workspace.Write("main.tfquery.hcl", everything))
		s.run("query", "-generate-config-out=found.tf")
		imported := s.apply().wantOnlyRecords().wantNoWarnings()
		wantEqual(s.scene, "imports", len(imported.Changes), 5)
		s.wantNoWrites()
		s.wantVolumes("db", luns{"db-data": 0})
		s.wantVolumes("app", luns{"pvc": 3})
	})
}

// What cannot be seen is named, and a refused login is an error: neither may pass for an empty result.
func TestQueryOfAPlatformInTrouble(t *testing.T) {
	onTerraform(t, []*platform{vsphere}, func(s standIn) {
		sim := s.rig.(vsphereRig).sim
		s.must(s.operator.createServer(s.ctx, "app", s.image, s.network))
		s.must(s.operator.createVolume(s.ctx, "data"))
		s.configure()
		servers := listBlock("berth_server", "servers", "", "include_resource = true")
		query := func() outcome { return outcome{Report: s.report("query"), scene: s.scene} }

		reconnect, err := sim.DisconnectHostOf("app")
		s.must(err)
		s.must(s.workspace.Write("main.tfquery.hcl", servers))
		query().succeeded().wantWarning("servers may be incomplete", `"app"`)
		reconnect()

		reconnect, err = sim.DisconnectDatastore("fast")
		s.must(err)
		s.must(s.workspace.Write("main.tfquery.hcl", servers+listBlock("berth_volume", "volumes", "")))
		query().succeeded().wantWarning("volumes may be incomplete", "fast").wantWarning(`"app"`)
		reconnect()

		s.env["VSPHERE_PASSWORD"] = "wrong"
		s.must(s.workspace.Write("main.tfquery.hcl", servers))
		query().oneError("list the servers", "password")
	})
}

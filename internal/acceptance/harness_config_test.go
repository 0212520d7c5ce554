package acceptance

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/berth/terraform-provider-berth/internal/tools/tfcli"
)

// configure replaces the configuration with the blocks. They can refer to the site's objects as
// local.image and so on.
func (s *scene) configure(blocks ...string) {
	s.t.Helper()
	preamble := tfcli.RequiredProviders + block(`provider "berth"`, `vsphere = {}`) + block("locals",
		is("prefix", s.prefix), is("image", s.image), is("other_image", s.otherImage), is("cluster", s.cluster),
		is("datastore", s.datastore), is("network", s.network), is("other_network", s.otherNetwork))
	s.must(s.workspace.Write(tfcli.MainFile, preamble+strings.Join(blocks, "\n")))
}

// server declares berth_server.NAME. As for all blocks, each argument is "key = value", and
// replaces an earlier one with that key.
func server(name string, arguments ...string) string {
	return resource("berth_server", name, arguments, named(name),
		`image = local.image`,
		`networks = [{ network = local.network }]`,
		`vsphere = { cluster = local.cluster, datastore = local.datastore }`)
}

// volume declares berth_volume.NAME, of 1 GiB.
func volume(name string, arguments ...string) string {
	return resource("berth_volume", name, arguments, named(name), `size_gib = 1`, `vsphere = { datastore = local.datastore }`)
}

// attachment declares berth_volume_attachment.VOLUME.
func attachment(volume, server string, arguments ...string) string {
	return resource("berth_volume_attachment", volume, arguments,
		`server_id = berth_server.`+server+`.id`, `volume_id = berth_volume.`+volume+`.id`)
}

// listing is a server's argument that lists the volumes, unpinned.
func listing(volumes ...string) string {
	var entries []string
	for _, name := range volumes {
		entries = append(entries, `{ volume_id = berth_volume.`+name+`.id }`)
	}
	return "volumes = [" + strings.Join(entries, ", ") + "]"
}

// named is the argument that gives an object the name by which scene.vm or scene.disk finds it.
func named(name string) string { return `name = "${local.prefix}` + name + `"` }

// is returns an argument with a string value.
func is(key, value string) string { return fmt.Sprintf("%s = %q", key, value) }

func resource(kind, name string, arguments []string, defaults ...string) string {
	return block(fmt.Sprintf("resource %q %q", kind, name), slices.Concat(defaults, arguments)...)
}

func block(header string, arguments ...string) string {
	byKey := map[string]string{}
	for _, argument := range arguments {
		key, _, _ := strings.Cut(argument, "=")
		byKey[strings.TrimSpace(key)] = "  " + argument + "\n"
	}
	return header + " {\n" + strings.Join(slices.Sorted(maps.Values(byKey)), "") + "}\n"
}

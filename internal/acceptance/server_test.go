package acceptance

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"io"
	"testing"

	"github.com/hashicorp/terraform-plugin-testing/knownvalue"
	"github.com/hashicorp/terraform-plugin-testing/plancheck"
	"github.com/hashicorp/terraform-plugin-testing/tfjsonpath"

	"github.com/berth/terraform-provider-berth/internal/sim/vcadmin"
)

func TestServerUpdatesInPlace(t *testing.T) {
	anywhere(t, func(s *scene) {
		s.apply(server("db", `labels = { team = "red", tier = "1" }`, `description = "first"`))
		created := s.vm("db")
		wantEqual(s, "labels", labels(created.ExtraConfig), map[string]string{"team": "red", "tier": "1"})
		wantEqual(s, "description", created.Annotation, "first")

		s.withoutRestart("db", func() {
			s.apply(server("db", named("renamed"), `labels = { team = "blue", site = "a" }`, `description = "second"`,
				`networks = [{ network = local.other_network }, { network = local.network }]`,
			)).wantChanges(changes{"berth_server.db": update}).wantNoWarnings()
			vm := s.vm("renamed")
			wantEqual(s, "labels", labels(vm.ExtraConfig), map[string]string{"team": "blue", "site": "a"})
			wantEqual(s, "description", vm.Annotation, "second")
			wantEqual(s, "networks", networks(vm), []string{s.otherNetwork, s.network})

			s.apply(server("db", `labels = {}`, `description = ""`, `timeouts = { update = "1h" }`)).
				wantChanges(changes{"berth_server.db": update}).wantNoWarnings()
		})
		vm := s.vm("db")
		wantEqual(s, "labels", labels(vm.ExtraConfig), nil)
		wantEqual(s, "description", vm.Annotation, "")
		wantEqual(s, "networks", networks(vm), []string{s.network})
		wantEqual(s, "instance UUID", vm.InstanceUUID, created.InstanceUUID)
		s.wantState("berth_server.db", attributes{"id": created.InstanceUUID, "name": s.name("db"), "ip_address": vm.IPAddress})
	})
}

func TestServerRestartsOnlyIfAllowed(t *testing.T) {
	anywhere(t, func(s *scene) {
		s.apply(server("db", `cpus = 2`, `memory_mib = 2048`))
		created, booted := s.vm("db"), s.bootTime("db")

		s.configure(server("db", `cpus = 2`, `memory_mib = 1024`))
		s.tryPlan().wantErrorAt("memory_mib", "memory_mib", "allow_restart")

		s.configure(server("db", `cpus = 4`, `memory_mib = 1024`, `allow_restart = true`))
		s.plan().wantChanges(changes{"berth_server.db": update}).wantWarning("restart", "memory_mib").tryApply().succeeded()
		s.wantEmptyPlan()
		vm := s.vm("db")
		wantEqual(s, "CPUs", vm.CPUs, 4)
		wantEqual(s, "memory", vm.MemoryMiB, 1024)
		wantEqual(s, "instance UUID", vm.InstanceUUID, created.InstanceUUID)
		wantEqual(s, "started again", s.bootTime("db").After(booted), true)
	})
}

func TestServerPowerState(t *testing.T) {
	anywhere(t, func(s *scene) {
		s.apply(server("db", `power_state = "stopped"`, `cpus = 1`))
		wantEqual(s, "power when created", s.vm("db").PowerState, vcadmin.PoweredOff)
		s.wantState("berth_server.db", attributes{"power_state": "stopped", "ip_address": ""})

		// A stopped server needs no allow_restart.
		s.apply(server("db", `power_state = "running"`, `cpus = 2`)).wantChanges(changes{"berth_server.db": update}).wantNoWarnings()
		vm := s.vm("db")
		wantEqual(s, "power when started", vm.PowerState, vcadmin.PoweredOn)
		wantEqual(s, "CPUs", vm.CPUs, 2)
		wantEqual(s, "has an address", vm.IPAddress != "", true)
		s.wantState("berth_server.db", attributes{"power_state": "running", "ip_address": vm.IPAddress})

		s.apply(server("db", `power_state = "stopped"`, `cpus = 2`)).wantChanges(changes{"berth_server.db": update})
		wantEqual(s, "power when stopped", s.vm("db").PowerState, vcadmin.PoweredOff)

		s.configure(server("db", `power_state = "deallocated"`))
		s.tryPlan().wantErrorAt("power_state", "deallocate")

		s.configure(server("db"))
		s.wantEmptyPlan()
		s.destroy()
	})
}

func TestServerIsRebuiltWithItsVolumes(t *testing.T) {
	anywhere(t, func(s *scene) {
		rest := volume("data") + volume("wal") + volume("scratch") + attachment("scratch", "db")
		s.apply(rest, server("db", listing("data", "wal")))
		old, data, scratch := s.vm("db"), s.disk("data"), s.disk("scratch")

		s.apply(rest, server("db", listing("data", "wal"), `image = local.other_image`)).
			wantChanges(changes{"berth_server.db": replace, "berth_volume_attachment.scratch": replace}).wantNoWarnings()

		rebuilt := s.vm("db")
		wantEqual(s, "a new VM", rebuilt.InstanceUUID != old.InstanceUUID, true)
		s.wantOnPlatform("db", "data", "wal", "scratch")
		s.wantSlots("db", slots{"data": "scsi1:0", "wal": "scsi1:1", "scratch": "scsi1:2"})
		s.wantState("berth_server.db", attributes{
			"id": rebuilt.InstanceUUID, "attached_volumes." + data.ID + ".device_path": devicePath(old, "scsi1:0"),
		})
		s.wantState("berth_volume_attachment.scratch", attributes{
			"id": rebuilt.InstanceUUID + "," + scratch.ID, "device_path": devicePath(old, "scsi1:2"),
		})

		s.apply(volume("data"), volume("wal"), volume("scratch")).
			wantChanges(changes{"berth_server.db": destroy, "berth_volume_attachment.scratch": destroy})
		s.wantOnPlatform("data", "wal", "scratch")
		for path, want := range map[string]bool{data.Path: true, scratch.Path: true, rebuilt.Disks[0].Path: false} {
			exists, err := s.admin.FileExists(s.ctx, path)
			s.must(err)
			wantEqual(s, path+" exists", exists, want)
		}
	})
}

func TestServerVolumesChangeOnlyTheDifference(t *testing.T) {
	anywhere(t, func(s *scene) {
		s.apply(volume("a"), volume("b"), volume("c"), server("db", listing("c", "b", "a")))
		s.wantSlots("db", slots{"c": "scsi1:0", "b": "scsi1:1", "a": "scsi1:2"})

		s.withoutRestart("db", func() {
			s.apply(volume("a"), volume("c"), server("db", listing("c", "a"))).
				wantChanges(changes{"berth_server.db": update, "berth_volume.b": destroy})
			s.wantSlots("db", slots{"c": "scsi1:0", "a": "scsi1:2"})
			s.wantOnPlatform("db", "a", "c")

			s.apply(volume("a"), volume("c"), volume("d"), server("db", listing("a", "c", "d"))).
				wantChanges(changes{"berth_server.db": update, "berth_volume.d": create})
			s.wantSlots("db", slots{"c": "scsi1:0", "d": "scsi1:1", "a": "scsi1:2"})
		})
	})
}

func TestServerUserData(t *testing.T) {
	const (
		cloudConfig = "#cloud-config\nruncmd: [true]\n"
		other       = "#cloud-config\nruncmd: [ls]\n"
	)
	anywhere(t, func(s *scene) {
		s.apply(server("db", is("user_data", cloudConfig)))
		wantEqual(s, "user data", s.guestInfo("db", "userdata"), cloudConfig)
		first := s.vm("db").InstanceUUID

		s.apply(server("db", is("user_data", "#cloud-config\r\nruncmd: [true]\r\n")))
		wantEqual(s, "instance UUID after a change of line endings", s.vm("db").InstanceUUID, first)

		s.apply(server("db", is("user_data_base64", base64.StdEncoding.EncodeToString([]byte(other))))).
			wantChanges(changes{"berth_server.db": replace}).
			wantPlan(plancheck.ExpectSensitiveValue("berth_server.db", tfjsonpath.New("user_data_base64")))
		wantEqual(s, "user data", s.guestInfo("db", "userdata"), other)
	})
}

// guestInfo decodes a guestinfo key as cloud-init would.
func (s *scene) guestInfo(server, key string) string {
	s.t.Helper()
	extraConfig := s.vm(server).ExtraConfig
	content, err := base64.StdEncoding.DecodeString(extraConfig["guestinfo."+key])
	s.must(err)
	switch encoding := extraConfig["guestinfo."+key+".encoding"]; encoding {
	case "base64":
	case "gzip+base64":
		plain, err := gzip.NewReader(bytes.NewReader(content))
		s.must(err)
		content, err = io.ReadAll(plain)
		s.must(err)
	default:
		s.t.Fatalf("guestinfo.%s has encoding %q", key, encoding)
	}
	return string(content)
}

func TestLabelEditDoesNotRipple(t *testing.T) {
	config := func(team string) string {
		label := `labels = { team = "` + team + `" }`
		return volume("data", label) + volume("scratch", label) + server("db", label, listing("data")) + attachment("scratch", "db") +
			block(`resource "terraform_data" "dependent"`, `triggers_replace = [
				berth_server.db.id, berth_server.db.provider_id, berth_server.db.attached_volumes,
				berth_server.db.ip_address, berth_server.db.ip_addresses,
				berth_volume.data.id, berth_volume.data.device_path,
				berth_volume_attachment.scratch.id, berth_volume_attachment.scratch.lun,
				berth_volume_attachment.scratch.address, berth_volume_attachment.scratch.device_path,
			]`)
	}
	anywhere(t, func(s *scene) {
		s.apply(config("red"))
		vm := s.vm("db")
		data := tfjsonpath.New("attached_volumes").AtMapKey(s.disk("data").ID)

		s.apply(config("blue")).
			wantChanges(changes{"berth_server.db": update, "berth_volume.data": update, "berth_volume.scratch": update}).
			wantPlan(
				plancheck.ExpectKnownValue("berth_server.db", tfjsonpath.New("id"), knownvalue.StringExact(vm.InstanceUUID)),
				plancheck.ExpectKnownValue("berth_server.db", tfjsonpath.New("ip_address"), knownvalue.StringExact(vm.IPAddress)),
				plancheck.ExpectKnownValue("berth_server.db", data, knownvalue.ObjectExact(map[string]knownvalue.Check{
					"lun":         knownvalue.Int64Exact(0),
					"address":     knownvalue.StringExact("scsi1:0"),
					"device_path": knownvalue.StringExact(devicePath(vm, "scsi1:0")),
				})))
		wantEqual(s, "labels", labels(s.vm("db").ExtraConfig), map[string]string{"team": "blue"})
	})
}

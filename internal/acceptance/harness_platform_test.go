package acceptance

import (
	"slices"
	"strings"
	"time"

	"github.com/vmware/govmomi/find"
	"github.com/vmware/govmomi/object"
	"github.com/vmware/govmomi/vim25/mo"

	"github.com/berth/terraform-provider-berth/internal/sim/vcadmin"
)

// The methods in this file ask the platform, not Terraform, and take names without the prefix.

const (
	labelPrefix = "berth.label."
	// descriptionKey is in the metadata of a disk, which has no notes of its own.
	descriptionKey = "berth.description"
)

// name is what the platform calls one of the test's objects.
func (s *scene) name(short string) string { return s.prefix + short }

func (s *scene) vm(name string) vcadmin.VM {
	s.t.Helper()
	vm, err := s.admin.VM(s.ctx, s.name(name))
	s.must(err)
	return vm
}

func (s *scene) disk(name string) vcadmin.Disk {
	s.t.Helper()
	disk, err := s.admin.Disk(s.ctx, s.name(name))
	s.must(err)
	return disk
}

// wantOnPlatform checks that the test has these VMs and First Class Disks, and no others.
func (s *scene) wantOnPlatform(names ...string) {
	s.t.Helper()
	vms, err := s.admin.VMs(s.ctx)
	s.must(err)
	disks, err := s.admin.Disks(s.ctx)
	s.must(err)
	var found []string
	note := func(name string) {
		if short, ours := strings.CutPrefix(name, s.prefix); ours {
			found = append(found, short)
		}
	}
	for _, vm := range vms {
		note(vm.Name)
	}
	for _, disk := range disks {
		note(disk.Name)
	}
	slices.Sort(found)
	wantEqual(s, "VMs and disks on the platform", found, slices.Sorted(slices.Values(names)))
}

// slots maps the names of First Class Disks to addresses such as "scsi1:0".
type slots map[string]string

func (s *scene) slots(server string) slots {
	s.t.Helper()
	vm := s.vm(server)
	disks, err := s.admin.Disks(s.ctx)
	s.must(err)
	found := slots{}
	for _, disk := range disks {
		if address := vm.AddressOf(disk); address != "" {
			found[strings.TrimPrefix(disk.Name, s.prefix)] = address
		}
	}
	return found
}

// wantSlots checks that the server holds these First Class Disks, and no others.
func (s *scene) wantSlots(server string, want slots) {
	s.t.Helper()
	wantEqual(s, "disks of "+server, s.slots(server), want)
}

// bootTime changes whenever the server is started again.
func (s *scene) bootTime(server string) time.Time {
	s.t.Helper()
	var machine mo.VirtualMachine
	vm := s.handle(server)
	s.must(vm.Properties(s.ctx, vm.Reference(), []string{"runtime"}, &machine))
	if machine.Runtime.BootTime == nil {
		s.t.Fatalf("%s is not running", server)
	}
	return *machine.Runtime.BootTime
}

// withoutRestart checks that the server runs throughout act.
func (s *scene) withoutRestart(server string, act func()) {
	s.t.Helper()
	booted := s.bootTime(server)
	act()
	wantEqual(s, "boot time of "+server, s.bootTime(server), booted)
}

func (s *scene) inventoryPath(server string) string {
	s.t.Helper()
	path, err := find.InventoryPath(s.ctx, s.admin.Client(), s.handle(server).Reference())
	s.must(err)
	return path
}

func (s *scene) handle(server string) *object.VirtualMachine {
	s.t.Helper()
	found, err := object.NewSearchIndex(s.admin.Client()).FindByUuid(s.ctx, nil, s.vm(server).InstanceUUID, true, new(true))
	s.must(err)
	return found.(*object.VirtualMachine)
}

// labels picks the labels out of a VM's extraConfig or a disk's metadata.
func labels(metadata map[string]string) map[string]string {
	found := map[string]string{}
	for key, value := range metadata {
		if label, ok := strings.CutPrefix(key, labelPrefix); ok {
			found[label] = value
		}
	}
	return found
}

func networks(vm vcadmin.VM) (names []string) {
	for _, nic := range vm.NICs {
		names = append(names, nic.Network)
	}
	return names
}

// devicePath is where Linux shows the disk at an address.
func devicePath(vm vcadmin.VM, address string) string {
	disk, _ := vm.DiskAt(address)
	return "/dev/disk/by-id/wwn-0x" + strings.ToLower(strings.ReplaceAll(disk.UUID, "-", ""))
}

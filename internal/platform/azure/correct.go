package azure

import (
	"cmp"
	"context"
	"slices"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"

	"github.com/berth/terraform-provider-berth/internal/platform"
	"github.com/berth/terraform-provider-berth/internal/platform/driverkit"
)

// CorrectServer implements platform.Driver.
func (d *Driver) CorrectServer(ctx context.Context, correction platform.ServerCorrection) error {
	m, spec, first := machineOf(correction.Have), correction.Want, correction.Differences[0].Attribute
	defer d.readings.Forget(m.id.key())
	for i := range min(len(spec.Networks), len(m.nics)) {
		if first == driverkit.NetworkAttribute(i) {
			return d.writeNIC(ctx, m.nics[i], spec.Networks[i], i)
		}
	}
	switch options := serverOptions(spec); first {
	case AttrMachineType:
		return d.resize(ctx, m, options.MachineType)
	case AttrUltraDisks:
		return d.update(ctx, m, patch{properties: armcompute.VirtualMachineProperties{AdditionalCapabilities: ultraCapability()}})
	case platform.AttrNetworks:
		return d.changeNICCount(ctx, m, spec)
	case platform.AttrBootDisk, AttrBootSKU, AttrBootEncryptionSet:
		id, err := d.managed(diskKind, m.boot.id)
		if err != nil {
			return invalid(first, "the boot disk is not a managed disk").Advise("Undo the change.")
		}
		asVolume := map[platform.Attribute]platform.Attribute{platform.AttrBootDisk: platform.AttrSize, AttrBootSKU: AttrSKU, AttrBootEncryptionSet: AttrEncryptionSet}
		return d.correctDisk(ctx, id, asVolume[first], platform.VolumeSpec{
			SizeGiB: spec.BootDiskGiB, Options: VolumeOptions{SKU: options.BootSKU, EncryptionSet: options.BootEncryptionSet},
		})
	default:
		return d.retag(ctx, m, correction)
	}
}

func (d *Driver) retag(ctx context.Context, m *machine, correction platform.ServerCorrection) error {
	tags := m.tags.WithMetadata(correction.Want.Metadata)
	if platform.Differs(correction.Differences, platform.AttrMarks) {
		tags = tags.WithMarks(correction.Marks)
	}
	err := d.update(ctx, m, patch{tags: tags})
	if failedLate(err) && correction.Have.Status == platform.StatusFailed {
		// The tags are stored. What has failed again is what had failed before.
		return nil
	}
	return err
}

func ultraCapability() *armcompute.AdditionalCapabilities {
	return &armcompute.AdditionalCapabilities{UltraSSDEnabled: new(true)}
}

// resize puts the old size back after a failure, since Azure would go on showing the new one.
func (d *Driver) resize(ctx context.Context, m *machine, name string) error {
	table, err := d.sizeTable(ctx, m.location)
	if err != nil {
		return err
	}
	to := func(target size) patch {
		return patch{properties: armcompute.VirtualMachineProperties{HardwareProfile: target.hardware()}}
	}
	err = d.update(ctx, m, to(table.find(name)))
	d.mend(ctx, m.id, err, func(_ *machine, p *patch) bool {
		*p = to(m.size)
		return true
	})
	return err
}

func (d *Driver) changeNICCount(ctx context.Context, m *machine, spec platform.ServerSpec) error {
	if len(m.nics) == len(spec.Networks) {
		return d.deleteSpareNICs(ctx, m.id, nil)
	}
	kept := min(len(m.nics), len(spec.Networks))
	added, err := d.makeNICs(ctx, m.id, m.location, spec, kept)
	if err == nil {
		err = d.update(ctx, m, patch{properties: armcompute.VirtualMachineProperties{NetworkProfile: networkProfile(slices.Concat(m.nics[:kept], added))}})
	}
	// Whichever way that went, it deletes only those that the machine does not have.
	return cmp.Or(err, d.deleteSpareNICs(ctx, m.id, slices.Concat(m.nics[kept:], added)))
}

// deleteSpareNICs remembers the interfaces after a failure that passes: the
// machine shows them no more, so nothing else would ask for another try.
func (d *Driver) deleteSpareNICs(ctx context.Context, server resourceID, nics []nic) error {
	stored, _ := d.spareNICs.LoadAndDelete(server.key())
	earlier, _ := stored.([]nic)
	nics = append(earlier, nics...)
	err := d.deleteNICs(ctx, server, nics)
	if err == nil {
		return nil
	}
	failure := platform.AsError(err)
	if failure.Kind.Passes() || failure.Kind == platform.WrongState {
		d.spareNICs.Store(server.key(), nics)
	}
	return failure.Advise("The server does not use it. Delete it in Azure.")
}

package vsphere

import (
	"cmp"
	"context"

	"github.com/vmware/govmomi/vim25/types"
	"golang.org/x/sync/errgroup"

	"github.com/berth/terraform-provider-berth/internal/platform"
	"github.com/berth/terraform-provider-berth/internal/platform/driverkit"
)

// An attach, a move or a copy that states no storage policy applies the
// default one, and a move or a copy then decrypts the disk.

// assignedPolicy is that of the first holder that has one. It is "" where the
// account may not ask, so that it needs no privilege for what it does not use.
func (d *Driver) assignedPolicy(ctx context.Context, holders ...policyHolder) (id string, _ error) {
	for i := 0; i < len(holders) && id == ""; i++ {
		_, err := d.optional(ctx, "PbmQueryAssociatedProfiles", func() (err error) {
			id, err = d.policies.assigned.get(ctx, holders[i])
			return err
		})
		if noAnswer(err) {
			return "", err
		}
	}
	return id, nil
}

// policyToKeep is the policy to state when a disk is attached. A disk that
// Berth made empty and without a policy has none, and the policy service is
// left alone.
func (d *Driver) policyToKeep(ctx context.Context, disk *firstClassDisk, metadata entries) (string, error) {
	if metadata.get(keyPolicy) == "" && metadata.get(driverkit.KeyFingerprint) != "" && metadata.get(keySource) == "" {
		return "", nil
	}
	assigned, err := d.assignedPolicy(ctx, volumeHolder(disk.id))
	return cmp.Or(assigned, metadata.get(keyPolicy)), err
}

// policyToCarry is the policy of a disk that is moved or copied. Its machines
// are asked first, since vCenter may have recorded a change only there.
func (d *Driver) policyToCarry(ctx context.Context, disk *firstClassDisk, servers []*platform.Server) (string, error) {
	var holders []policyHolder
	for _, server := range servers {
		if attached := server.Disk(disk.id); attached != nil {
			holders = append(holders, diskHolder(vmOf(server), vmOf(server).device(attached)))
		}
	}
	if assigned, err := d.assignedPolicy(ctx, append(holders, volumeHolder(disk.id))...); assigned != "" || err != nil {
		return assigned, err
	}
	metadata, err := d.disks.recentMetadata(ctx, *disk)
	return metadata.get(keyPolicy), err
}

// policyToInherit is that of a copy's source.
func (d *Driver) policyToInherit(ctx context.Context, source *firstClassDisk) (string, error) {
	volume, err := d.volume(ctx, *source)
	if err != nil {
		return "", err
	}
	// A machine that cannot be read does not stand in the way of a copy.
	servers, err := d.Holders(ctx, volume)
	if noAnswer(err) {
		return "", err
	}
	return d.policyToCarry(ctx, source, servers)
}

// statePolicies completes a move that has a locator for each of the server's
// disks, in their order. What moves gets the declared policy; without one it
// gets the datastore's, unless the machine is encrypted. What stays keeps its own.
func (c *comparison) statePolicies(ctx context.Context, spec *types.VirtualMachineRelocateSpec) error {
	declared, err := c.driver.policies.resolve(ctx, c.options.StoragePolicy)
	if err != nil {
		return err
	}
	var group errgroup.Group
	state := func(profile *[]types.BaseVirtualMachineProfileSpec, moves bool, holders ...policyHolder) {
		if moves && (declared != "" || c.vm.Config.KeyId == nil) {
			*profile = profileSpec(declared)
			return
		}
		group.Go(func() error {
			assigned, err := c.driver.assignedPolicy(ctx, holders...)
			*profile = profileSpec(assigned)
			return err
		})
	}
	state(&spec.Profile, true, homeHolder(c.vm))
	for i := range spec.Disk {
		disk := &c.have.Disks[i]
		holders := []policyHolder{diskHolder(c.vm, c.vm.device(disk))}
		if disk.VolumeID != "" {
			holders = append(holders, volumeHolder(disk.VolumeID))
		}
		state(&spec.Disk[i].Profile, c.moves(disk), holders...)
	}
	return group.Wait()
}

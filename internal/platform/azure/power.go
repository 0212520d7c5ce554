package azure

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"

	"github.com/berth/terraform-provider-berth/internal/platform"
	"github.com/berth/terraform-provider-berth/internal/platform/driverkit"
)

// SetPower implements platform.Driver.
func (d *Driver) SetPower(ctx context.Context, server *platform.Server, action platform.PowerAction) error {
	id := machineOf(server).id
	switch {
	case action == platform.Start:
		err := change(ctx, d, id, func(ctx context.Context, c *connection) (*runtime.Poller[armcompute.VirtualMachinesClientStartResponse], error) {
			return c.machines.BeginStart(ctx, id.group, id.name, nil)
		})
		if missesSomething(err) {
			// The caller tries again, which works if a deleted disk was the cause.
			return cmp.Or(d.dropDeletedDisks(ctx, id), err)
		}
		return err
	case action == platform.Deallocate || server.Power == "":
		// A machine that never got a host has nothing to stop, and only this ends its search for one.
		return change(ctx, d, id, func(ctx context.Context, c *connection) (*runtime.Poller[armcompute.VirtualMachinesClientDeallocateResponse], error) {
			return c.machines.BeginDeallocate(ctx, id.group, id.name, nil)
		})
	}
	options := &armcompute.VirtualMachinesClientBeginPowerOffOptions{SkipShutdown: optional(action == platform.PowerOff && !d.stackHub)}
	err := change(ctx, d, id, func(ctx context.Context, c *connection) (*runtime.Poller[armcompute.VirtualMachinesClientPowerOffResponse], error) {
		return c.machines.BeginPowerOff(ctx, id.group, id.name, options)
	})
	if action == platform.Shutdown && errors.Is(err, driverkit.ErrStillRunning) {
		return nil
	}
	return err
}

// DeleteServer implements platform.Driver.
func (d *Driver) DeleteServer(ctx context.Context, server *platform.Server) error {
	if err := server.CheckBare(); err != nil {
		return err
	}
	id := machineOf(server).id
	return change(ctx, d, id, func(ctx context.Context, c *connection) (*runtime.Poller[armcompute.VirtualMachinesClientDeleteResponse], error) {
		return c.machines.BeginDelete(ctx, id.group, id.name, nil)
	})
}

// ClearServer implements platform.Clearer. It has work on Stack Hub, and after
// an imported machine.
func (d *Driver) ClearServer(ctx context.Context, last *platform.Server) error {
	m := machineOf(last)
	for i := range last.Disks {
		own := &last.Disks[i]
		option := value(m.storage().OSDisk).DeleteOption
		if !own.Boot {
			option = value(m.diskList().find(own.Paths[0])).DeleteOption
		}
		id, managed := d.parse(diskKind, own.Paths[0])
		if !managed || !last.Owns(own) || value(option) == armcompute.DiskDeleteOptionTypesDelete {
			continue
		}
		switch disk, err := d.readDisk(ctx, id); {
		case platform.Is(err, platform.NotFound):
		case err != nil:
			return err
		case slices.ContainsFunc(disk.holders, m.id.is):
			return platform.Errorf(platform.Busy, "the deleted machine still holds the disk %q", id.name)
		case len(disk.holders) == 0:
			if err := d.deleteDisk(ctx, id); err != nil {
				return platform.AsError(err).Within("deleting the disk %q", id.name)
			}
		}
	}
	return d.deleteNICs(ctx, m.id, slices.DeleteFunc(slices.Clone(m.nics), func(n nic) bool { return n.goesWithMachine }))
}

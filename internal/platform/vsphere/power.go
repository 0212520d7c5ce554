package vsphere

import (
	"context"

	"github.com/vmware/govmomi/vim25/methods"
	"github.com/vmware/govmomi/vim25/types"

	"github.com/berth/terraform-provider-berth/internal/platform"
)

// SetPower implements platform.Driver.
func (d *Driver) SetPower(ctx context.Context, server *platform.Server, action platform.PowerAction) error {
	vm := vmOf(server)
	switch action {
	case platform.Start:
		err := runTask(ctx, d, methods.PowerOnVM_Task, &types.PowerOnVM_Task{This: vm.Self})
		if server.Marks.Unfinished && tiedToHost(server) != "" && vm.Runtime.Host != nil {
			return d.local.blame(server.Name, *vm.Runtime.Host, err)
		}
		return err
	case platform.PowerOff:
		return runTask(ctx, d, methods.PowerOffVM_Task, &types.PowerOffVM_Task{This: vm.Self})
	case platform.Shutdown:
		return d.shutDownGuest(ctx, vm)
	default:
		return platform.Errorf(platform.Unsupported, "vSphere does not deallocate servers").At(platform.AttrPower).Advise("Use \"stopped\".")
	}
}

func (d *Driver) shutDownGuest(ctx context.Context, vm *virtualMachine) error {
	_, err := methods.ShutdownGuest(ctx, d.session.vim, &types.ShutdownGuest{This: vm.Self})
	switch {
	case err == nil:
		d.tasks.watchShutdown(ctx, vm.Self)
		return nil
	case !isFault(err, &types.ToolsUnavailable{}):
		return err
	case vm.hasTools():
		return platform.Errorf(platform.Busy, "VMware Tools is not running in the guest")
	default:
		return platform.Errorf(platform.Unsupported, "the guest has no VMware Tools to ask")
	}
}

// DeleteServer implements platform.Driver. As a last guard, it refuses a
// machine that shows a volume.
func (d *Driver) DeleteServer(ctx context.Context, server *platform.Server) error {
	for i := range server.Disks {
		if disk := &server.Disks[i]; disk.VolumeID != "" {
			return platform.Errorf(platform.WrongState, "%s is still attached", disk)
		}
	}
	err := runTask(ctx, d, methods.Destroy_Task, &types.Destroy_Task{This: vmOf(server).Self})
	if err == nil {
		d.vmRefs.Store(server.Ref.ID, destroyed)
	}
	return err
}

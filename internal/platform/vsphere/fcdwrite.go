package vsphere

import (
	"context"
	"maps"

	"github.com/vmware/govmomi/vim25/methods"
	"github.com/vmware/govmomi/vim25/types"

	"github.com/berth/terraform-provider-berth/internal/platform"
)

// volumeStorage is the datastore or datastore cluster of a new volume.
func (d *Driver) volumeStorage(ctx context.Context, spec platform.VolumeSpec) (*entity, error) {
	return resolving(ctx, d, func(inv *inventory) (*entity, error) {
		if typed := volumeOptions(spec).Datastore; typed != "" {
			return inv.cachedFind(datastores, typed)
		}
		return inv.findOrOnly(datastores, "", filter(inv.all(datastores), func(e *entity) bool { return e.is(kindDatastore) }))
	})
}

// PreviewVolume implements platform.Driver.
func (d *Driver) PreviewVolume(ctx context.Context, spec platform.VolumeSpec) (platform.VolumePreview, error) {
	if err := checkName(spec.Name); err != nil {
		return platform.VolumePreview{}, err
	}
	storage, err := d.volumeStorage(ctx, spec)
	if err != nil {
		return platform.VolumePreview{}, err
	}
	return platform.VolumePreview{Place: storage.ref.String()}, nil
}

func volumeEntries(metadata platform.Metadata) entries {
	wanted := labelEntries(metadata)
	if metadata.Description != nil {
		wanted[keyDescription] = *metadata.Description
	}
	return wanted
}

// split gives the keys to write, and the keys to delete.
func (e entries) split() (pairs []types.KeyValue, deleted []string) {
	for _, key := range e.sortedKeys() {
		if e[key] == "" {
			deleted = append(deleted, key)
		} else {
			pairs = append(pairs, types.KeyValue{Key: key, Value: e[key]})
		}
	}
	return pairs, deleted
}

// CreateVolume implements platform.Driver.
func (d *Driver) CreateVolume(ctx context.Context, spec platform.VolumeSpec, marks platform.Marks) (platform.Ref, error) {
	storage, err := d.volumeStorage(ctx, spec)
	if err != nil {
		return platform.Ref{}, err
	}
	datastore, err := roomiest(storage, func(*entity) bool { return true })
	if err != nil {
		return platform.Ref{}, err
	}
	wanted := volumeEntries(spec.Metadata)
	maps.Copy(wanted, markEntries(marks))
	metadata, _ := wanted.split()
	backing := &types.VslmCreateSpecDiskFileBackingSpec{}
	backing.Datastore = datastore.ref
	result, err := taskResult(ctx, d, methods.CreateDisk_Task, &types.CreateDisk_Task{This: d.session.diskManager(), Spec: types.VslmCreateSpec{
		Name: spec.Name, CapacityInMB: spec.SizeGiB * platform.GiB / mib, KeepAfterDeleteVm: new(true), BackingSpec: backing, Metadata: metadata,
	}})
	object, made := result.(types.VStorageObject)
	if err == nil && !made {
		err = platform.Errorf(platform.Uncertain, "vCenter did not say which disk it made")
	}
	if err != nil {
		d.strays.suspect(datastore.ref, err)
		d.disks.indexed.forget(diskIndex{datastore.ref, true})
		return platform.Ref{}, err
	}
	disk := newFirstClassDisk(&object)
	disk.datastore = datastore.ref
	d.disks.saw(disk)
	scope, err := d.Scope(ctx)
	return platform.Ref{ID: disk.id, Scope: scope, Hint: datastore.ref.Value, Token: marks.Token}, err
}

// CompareVolume implements platform.Driver.
func (d *Driver) CompareVolume(ctx context.Context, have *platform.Volume, want platform.VolumeSpec) ([]platform.Difference, error) {
	var differences []platform.Difference
	if want.Name != "" && want.Name != have.Name {
		difference := platform.Difference{Attribute: platform.AttrName}
		if err := checkName(want.Name); err != nil {
			difference = platform.Refusal(err)
		}
		differences = append(differences, difference)
	}
	if volumeOptions(want).Datastore == "" {
		return differences, nil
	}
	switch storage, err := d.volumeStorage(ctx, want); {
	case platform.Is(err, platform.Invalid) && platform.AsError(err).Attribute != "":
		differences = append(differences, platform.Refusal(platform.AsError(err)))
	case err != nil:
		return nil, err
	case !holds(storage, fcdOf(have).datastore):
		differences = append(differences, platform.Difference{Attribute: AttrDatastore, ThroughHolder: true})
	}
	return differences, nil
}

// CorrectVolume implements platform.Driver.
func (d *Driver) CorrectVolume(ctx context.Context, correction platform.VolumeCorrection) error {
	disk, want := fcdOf(correction.Have), correction.Want
	id := types.ID{Id: disk.id}
	switch correction.Difference.Attribute {
	case platform.AttrSize:
		return d.growVolume(ctx, correction)
	case AttrDatastore:
		return d.moveVolume(ctx, correction)
	case platform.AttrName:
		_, err := methods.RenameVStorageObject(ctx, d.session.vim, &types.RenameVStorageObject{This: d.session.diskManager(), Id: id, Datastore: disk.datastore, Name: want.Name})
		return err
	default:
		wanted := volumeEntries(want.Metadata)
		if correction.Marks.Fingerprint != "" {
			maps.Copy(wanted, markEntries(correction.Marks))
		}
		pairs, deleted := disk.metadata.changesTo(wanted).split()
		return runTask(ctx, d, methods.VCenterUpdateVStorageObjectMetadataEx_Task, &types.VCenterUpdateVStorageObjectMetadataEx_Task{
			This: d.session.diskManager(), Id: id, Datastore: disk.datastore, Metadata: pairs, DeleteKeys: deleted,
		})
	}
}

// soleHolder returns the machine through which an attached disk is changed, or nil.
func soleHolder(correction platform.VolumeCorrection) (*virtualMachine, *platform.Disk, error) {
	if len(correction.Holders) == 0 {
		return nil, nil, nil
	}
	holder, attribute := correction.Holders[0], correction.Difference.Attribute
	disk := holder.Disk(correction.Have.Ref.ID)
	switch {
	case len(correction.Holders) > 1:
		return nil, nil, platform.Errorf(platform.Invalid, "the volume is attached to %d servers", len(correction.Holders)).
			At(attribute).Advise("Detach it from all but one, then apply again.")
	case disk.Snapshot != "":
		return nil, nil, platform.Errorf(platform.Invalid, "the volume is part of the snapshot %q of the server %q", disk.Snapshot, holder.Name).
			At(attribute).Advise("Delete the snapshot, then apply again.")
	}
	return vmOf(holder), disk, nil
}

func (d *Driver) growVolume(ctx context.Context, correction platform.VolumeCorrection) error {
	disk, bytes := fcdOf(correction.Have), correction.Want.SizeGiB*platform.GiB
	vm, attached, err := soleHolder(correction)
	if err != nil {
		return err
	}
	if vm != nil {
		return d.reconfigure(ctx, vm, types.VirtualMachineConfigSpec{DeviceChange: []types.BaseVirtualDeviceConfigSpec{growDisk(vm.device(attached), bytes)}})
	}
	return runTask(ctx, d, methods.ExtendDisk_Task, &types.ExtendDisk_Task{This: d.session.diskManager(), Id: types.ID{Id: disk.id}, Datastore: disk.datastore, NewCapacityInMB: bytes / mib})
}

// moveVolume moves an attached disk by Storage vMotion of that disk alone.
func (d *Driver) moveVolume(ctx context.Context, correction platform.VolumeCorrection) error {
	disk := fcdOf(correction.Have)
	vm, attached, err := soleHolder(correction)
	if err != nil {
		return err
	}
	storage, err := d.volumeStorage(ctx, correction.Want)
	if err != nil {
		return err
	}
	target, err := roomiest(storage, func(e *entity) bool {
		return vm == nil || vm.entity(vm.Runtime.Host) == nil || mounts(vm.entity(vm.Runtime.Host), e.ref)
	})
	if err != nil {
		return err
	}
	if vm != nil {
		locator := types.VirtualMachineRelocateSpecDiskLocator{DiskId: vm.device(attached).Key, Datastore: target.ref}
		return runTask(ctx, d, methods.RelocateVM_Task, &types.RelocateVM_Task{
			This: vm.Self, Spec: types.VirtualMachineRelocateSpec{Disk: []types.VirtualMachineRelocateSpecDiskLocator{locator}},
		})
	}
	backing := &types.VslmCreateSpecDiskFileBackingSpec{}
	backing.Datastore = target.ref
	request := &types.RelocateVStorageObject_Task{This: d.session.diskManager(), Id: types.ID{Id: disk.id}, Datastore: disk.datastore}
	request.Spec.BackingSpec = backing
	return runTask(ctx, d, methods.RelocateVStorageObject_Task, request)
}

// DeleteVolume implements platform.Driver.
func (d *Driver) DeleteVolume(ctx context.Context, volume *platform.Volume) error {
	disk := fcdOf(volume)
	err := runTask(ctx, d, methods.DeleteVStorageObject_Task, &types.DeleteVStorageObject_Task{This: d.session.diskManager(), Id: types.ID{Id: disk.id}, Datastore: disk.datastore})
	if err == nil {
		d.disks.noteDeleted(disk.id)
	} else if failure := platform.AsError(err); failure.Advice == "" && !noAnswer(err) {
		err = failure.Advise("Check that the volume has no snapshots and that nothing is using it.")
	}
	return err
}

package vsphere

import (
	"context"

	"github.com/vmware/govmomi/vim25/methods"
	"github.com/vmware/govmomi/vim25/types"
)

// chooseDatastore picks a member of a datastore cluster for new data. Storage
// DRS decides if it will; if it is off, or denied, the roomiest member is taken.
func (d *Driver) chooseDatastore(ctx context.Context, storage *entity, bytes int64, allowed func(*entity) bool) (*entity, error) {
	if !storage.is(kindPod) {
		return storage, nil
	}
	recommended, err := d.recommend(ctx, storage, bytes)
	if noAnswer(err) {
		return nil, err
	}
	for _, ref := range recommended {
		for _, member := range members(storage) {
			if member.ref == ref && allowed(member) {
				return member, nil
			}
		}
	}
	return roomiest(storage, allowed)
}

// recommend asks where a machine with one disk of the given size would go,
// which is the only question that Storage DRS answers without acting.
func (d *Driver) recommend(ctx context.Context, pod *entity, bytes int64) (datastores []moRef, err error) {
	inv, err := d.inventory(ctx)
	if err != nil {
		return nil, err
	}
	content, err := d.session.content(ctx)
	if err != nil {
		return nil, err
	}
	hosts := filter(inv.all(hosts), func(host *entity) bool { return len(members(pod)) > 0 && mounts(host, members(pod)[0].ref) })
	if len(hosts) == 0 || hosts[0].parent == nil || inv.rootPool(hosts[0].parent) == nil || inv.vmRoot() == nil {
		return nil, nil
	}
	backing := persistentBacking()
	backing.ThinProvisioned = new(true)
	disk := types.VirtualDevice{Key: newDiskKey, UnitNumber: new(int32(0)), Backing: backing}
	reply, err := methods.RecommendDatastores(ctx, d.session.vim, &types.RecommendDatastores{This: *content.StorageResourceManager, StorageSpec: types.StoragePlacementSpec{
		Type: string(types.StoragePlacementSpecPlacementTypeCreate), ResourcePool: &inv.rootPool(hosts[0].parent).ref, Folder: &inv.vmRoot().ref,
		ConfigSpec: &types.VirtualMachineConfigSpec{Name: "berth-placement", DeviceChange: []types.BaseVirtualDeviceConfigSpec{createDisk(disk, bytes)}},
		PodSelectionSpec: types.StorageDrsPodSelectionSpec{StoragePod: &pod.ref, InitialVmConfig: []types.VmPodConfigForPlacement{{
			StoragePod: pod.ref, Disk: []types.PodDiskLocator{{DiskId: disk.Key, DiskBackingInfo: disk.Backing}},
		}}},
	}})
	if err != nil {
		return nil, err
	}
	for _, recommendation := range reply.Returnval.Recommendations {
		for _, action := range recommendation.Action {
			if placement, ok := action.(*types.StoragePlacementAction); ok {
				datastores = append(datastores, placement.Destination)
			}
		}
	}
	return datastores, nil
}

package vsphere

import (
	"cmp"
	"context"
	"sync"
)

// listing is the catalog's word on a disk.
type listing struct {
	// disk is nil if the catalog cannot tell about it.
	disk *firstClassDisk
	// confirmed means that the datastore named by the catalog has the disk.
	confirmed bool
}

// skim reads many disks from the catalog, and has the datastores confirm that
// they exist: the catalog goes on listing a disk that was deleted through its
// machine. Where the datastore is known, the two calls go out together.
func (c *diskCatalog) skim(ctx context.Context, disks []diskAt) (map[diskAt]outcome[listing], error) {
	var (
		early      sync.WaitGroup
		present    map[diskAt]*[]moRef
		presentErr error
	)
	early.Go(func() {
		present, presentErr = c.present(ctx, filter(disks, func(disk diskAt) bool { return disk.datastore.Value != "" }))
	})
	ids := make([]string, len(disks))
	for i, disk := range disks {
		ids[i] = disk.id
	}
	listed, err := c.retrieveMany(ctx, ids)
	if early.Wait(); err != nil {
		return nil, err
	}
	if presentErr != nil {
		return nil, presentErr
	}

	var elsewhere []diskAt
	for _, asked := range disks {
		if disk := listed[asked.id].value; disk != nil && disk.datastore != asked.datastore {
			elsewhere = append(elsewhere, diskAt{id: asked.id, datastore: disk.datastore})
		}
	}
	presentElsewhere, err := c.present(ctx, elsewhere)
	listings := map[diskAt]outcome[listing]{}
	for _, asked := range disks {
		if disk := listed[asked.id].value; disk != nil {
			at := diskAt{id: asked.id, datastore: disk.datastore}
			disk.holders = cmp.Or(present[at], presentElsewhere[at])
			listings[asked] = outcome[listing]{value: listing{disk, disk.holders != nil}}
		}
	}
	return listings, err
}

// present gives the holders of the disks that are on the given datastores. What it leaves out is
// not proven gone: a direct read decides that.
func (c *diskCatalog) present(ctx context.Context, disks []diskAt) (map[diskAt]*[]moRef, error) {
	present := map[diskAt]*[]moRef{}
	if len(disks) == 0 {
		return present, nil
	}
	answers, _, err := c.driver.associations(ctx, disks)
	if noAnswer(err) {
		return nil, err
	}
	for disk, answer := range answers {
		if answer.err == nil {
			present[disk] = &answer.value
		}
	}
	return present, nil
}

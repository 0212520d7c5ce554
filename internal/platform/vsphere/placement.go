package vsphere

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/vmware/govmomi/vim25/methods"
	"github.com/vmware/govmomi/vim25/types"

	"github.com/berth/terraform-provider-berth/internal/platform"
)

// site is a resolved Placement. What was not named is nil, until completed.
type site struct {
	// compute is a cluster or a standalone host, and storage a datastore or a
	// datastore cluster.
	folder, compute, pool, host, storage *entity
}

func (inv *inventory) site(p Placement) (s site, err error) {
	for _, part := range []struct {
		into     **entity
		category *category
		typed    string
	}{
		{&s.folder, folders, p.Folder}, {&s.compute, clusters, p.Cluster}, {&s.pool, pools, p.ResourcePool},
		{&s.host, hosts, p.Host}, {&s.storage, datastores, p.Datastore},
	} {
		if part.typed == "" {
			continue
		}
		if *part.into, err = inv.cachedFind(part.category, part.typed); err != nil {
			return s, err
		}
	}
	if s.pool.is(kindCluster) {
		s.pool = inv.rootPool(s.pool)
	}
	for _, inner := range []struct {
		entity    *entity
		attribute platform.Attribute
	}{{s.pool, AttrResourcePool}, {s.host, AttrHost}} {
		owner := inner.entity.enclosing(kindCluster, kindStandalone)
		if owner != nil && s.compute != nil && owner != s.compute {
			return s, platform.Errorf(platform.Invalid, "%s is not part of %s", inner.entity.path, s.compute.path).
				At(inner.attribute).Advise("Name a cluster, pool and host that belong together.")
		}
		s.compute = cmp.Or(s.compute, owner)
	}
	return s, nil
}

func (inv *inventory) rootPool(compute *entity) *entity {
	return inv.byRef[property[moRef](compute.content, "resourcePool")]
}

// completeSite fills in what a new server needs, where there is one candidate.
func (inv *inventory) completeSite(p Placement) (site, error) {
	s, err := inv.site(p)
	if err != nil {
		return s, err
	}
	if s.compute == nil {
		if s.compute, err = inv.findOrOnly(clusters, "", inv.all(clusters)); err != nil {
			return s, err
		}
	}
	s.folder, s.pool = cmp.Or(s.folder, inv.vmRoot()), cmp.Or(s.pool, inv.rootPool(s.compute))
	if s.folder == nil || s.pool == nil {
		return s, platform.Errorf(platform.Denied, "the account does not see the root VM folder, or the root pool of %s", s.compute.path).
			Advise("Name a `vsphere.folder` and a `vsphere.resource_pool` that it does see.")
	}
	if s.storage == nil {
		if s.storage, err = inv.findOrOnly(datastores, "", filter(inv.all(datastores), func(e *entity) bool { return e.is(kindDatastore) && s.reaches(e) })); err != nil {
			return s, err
		}
	}
	if !slices.ContainsFunc(members(s.storage), s.reaches) {
		return s, platform.Errorf(platform.Invalid, "%s is not mounted on %s", s.storage.path, cmp.Or(s.host, s.compute).path).
			At(AttrDatastore).Advise("Choose a datastore that its hosts can reach.")
	}
	return s, nil
}

// hosts are those that the site allows.
func (s site) hosts() []*entity {
	if s.host != nil {
		return []*entity{s.host}
	}
	return filter(s.compute.children, func(e *entity) bool { return e.is(kindHost) })
}

// reaches gives the benefit of the doubt if the account sees no host.
func (s site) reaches(datastore *entity) bool {
	return len(s.hosts()) == 0 || slices.ContainsFunc(s.hosts(), func(host *entity) bool { return mounts(host, datastore.ref) })
}

func mounts(host *entity, datastore moRef) bool {
	return slices.Contains(host.refs("datastore"), datastore)
}

func inService(host *entity) bool {
	return property[types.HostSystemConnectionState](host.content, "runtime.connectionState") == types.HostSystemConnectionStateConnected &&
		!property[bool](host.content, "runtime.inMaintenanceMode")
}

// members are the datastores of a datastore cluster, or the datastore itself.
func members(storage *entity) []*entity {
	if storage.is(kindPod) {
		return filter(storage.children, func(e *entity) bool { return e.is(kindDatastore) })
	}
	return []*entity{storage}
}

func holds(storage *entity, datastore moRef) bool {
	return slices.ContainsFunc(members(storage), func(e *entity) bool { return e.ref == datastore })
}

// roomiest returns the usable member with the most free space.
func roomiest(storage *entity, allowed func(*entity) bool) (*entity, error) {
	if !storage.is(kindPod) {
		return storage, nil
	}
	usable := filter(members(storage), func(e *entity) bool {
		mode := e.storage().MaintenanceMode
		return allowed(e) && e.storage().Accessible && (mode == "" || mode == string(types.DatastoreSummaryMaintenanceModeStateNormal))
	})
	if len(usable) == 0 {
		return nil, platform.Errorf(platform.Invalid, "no datastore of %s is usable", storage.path).
			At(AttrDatastore).Advise("Check its members in vCenter.")
	}
	return slices.MaxFunc(usable, func(a, b *entity) int { return cmp.Compare(a.storage().FreeSpace, b.storage().FreeSpace) }), nil
}

// datastoreAt finds the datastore of a path such as "[fast] db/db.vmx".
func (inv *inventory) datastoreAt(path string, datacenter *entity) *entity {
	for _, e := range inv.entities {
		if e.is(kindDatastore) && (datacenter == nil || e.within(datacenter)) && datastorePrefix(path, e) != "" {
			return e
		}
	}
	return nil
}

// datastorePrefix is the start of a path that names the datastore, or "".
func datastorePrefix(path string, datastore *entity) string {
	for _, name := range []string{datastore.name, escapeName(datastore.name)} {
		if prefix := "[" + name + "]"; strings.HasPrefix(path, prefix) {
			return prefix
		}
	}
	return ""
}

func (vm *virtualMachine) home() *entity {
	return vm.inventory.datastoreAt(vm.Config.Files.VmPathName, vm.entity(vm.Parent).enclosing(kindDatacenter))
}

func (vm *virtualMachine) placement() Placement {
	inv, host := vm.inventory, vm.entity(vm.Runtime.Host)
	return Placement{
		Cluster:      inv.shortName(clusters, host.enclosing(kindCluster, kindStandalone)),
		ResourcePool: inv.shortName(pools, vm.entity(vm.ResourcePool)),
		Host:         inv.shortName(hosts, host),
		Datastore:    inv.shortName(datastores, vm.home()),
		Folder:       inv.shortName(folders, vm.entity(vm.Parent)),
	}
}

// comparePlacement finds drift only outside what was named: a cluster or a
// datastore cluster accepts any member.
func (c *comparison) comparePlacement(ctx context.Context) error {
	s, err := resolving(ctx, c.driver, func(inv *inventory) (site, error) { return inv.site(c.options.Placement) })
	if err != nil {
		return err
	}
	vm := c.vm
	at := func(want *entity, have *moRef) bool { return want == nil || have != nil && want.ref == *have }
	if !at(s.folder, vm.Parent) {
		c.call(AttrFolder, func(ctx context.Context) error {
			return runTask(ctx, c.driver, methods.MoveIntoFolder_Task, &types.MoveIntoFolder_Task{This: s.folder.ref, List: []moRef{vm.Self}})
		})
	}
	relocate := func(ctx context.Context) error { return c.relocate(ctx, s) }
	leave := func(attribute platform.Attribute) {
		if reason := tiedToHost(c.have); reason != "" {
			c.rebuild(attribute, reason)
		} else {
			c.call(attribute, relocate)
		}
	}
	if c.options.Cluster != "" && !c.inCompute(s) {
		leave(AttrCluster)
	}
	if !at(s.pool, vm.ResourcePool) {
		c.call(AttrResourcePool, relocate)
	}
	if !at(s.host, vm.Runtime.Host) {
		leave(AttrHost)
	}
	if s.storage != nil && c.strayDatastore(s.storage) != nil {
		c.call(AttrDatastore, relocate)
	}
	return nil
}

func (c *comparison) inCompute(s site) bool {
	owner := cmp.Or(c.vm.entity(c.vm.Runtime.Host), c.vm.entity(c.vm.ResourcePool)).enclosing(kindCluster, kindStandalone)
	return s.compute == nil || owner != nil && owner.ref == s.compute.ref
}

// moves reports whether a disk goes where its server's home goes.
func (c *comparison) moves(disk *platform.Disk) bool {
	return c.have.Owns(disk) && !isLocal(c.vm, disk)
}

// strayDatastore returns a datastore outside storage that holds the home of
// the machine or one of its own disks.
func (c *comparison) strayDatastore(storage *entity) *moRef {
	if home := c.vm.home(); home != nil && !holds(storage, home.ref) {
		return &home.ref
	}
	for i := range c.have.Disks {
		if disk := &c.have.Disks[i]; c.moves(disk) {
			if at := backingOf(c.vm.device(disk)).datastore; at.Value != "" && !holds(storage, at) {
				return &at
			}
		}
	}
	return nil
}

// relocate moves a machine in one task. Disks that are not its own are pinned
// where they are, since vCenter would take them along.
func (c *comparison) relocate(ctx context.Context, s site) error {
	vm := c.vm
	var spec types.VirtualMachineRelocateSpec
	s.compute = cmp.Or(s.compute, vm.entity(vm.Runtime.Host).enclosing(kindCluster, kindStandalone))
	home := vm.home()
	if s.storage != nil && c.strayDatastore(s.storage) != nil {
		if home == nil || !holds(s.storage, home.ref) {
			var err error
			if home, err = c.driver.chooseDatastore(ctx, s.storage, platform.GiB, func(e *entity) bool { return s.compute == nil || s.reaches(e) }); err != nil {
				return err
			}
		}
		spec.Datastore = &home.ref
	}
	var (
		needed   []moRef
		locators []types.VirtualMachineRelocateSpecDiskLocator
	)
	if home != nil {
		needed = append(needed, home.ref)
	}
	for i := range c.have.Disks {
		disk := &c.have.Disks[i]
		device := vm.device(disk)
		at := backingOf(device).datastore
		if spec.Datastore != nil && c.moves(disk) {
			at = *spec.Datastore
		}
		needed = append(needed, at)
		locators = append(locators, types.VirtualMachineRelocateSpecDiskLocator{DiskId: device.Key, Datastore: at})
	}
	if spec.Datastore != nil {
		spec.Disk = locators
		if err := c.statePolicies(ctx, &spec); err != nil {
			return err
		}
	}
	if !c.inCompute(s) || s.host != nil {
		host, err := s.hostMounting(needed)
		if err != nil {
			return err
		}
		spec.Host = &host.ref
	}
	if !c.inCompute(s) {
		s.pool = cmp.Or(s.pool, vm.inventory.rootPool(s.compute))
	}
	if s.pool != nil {
		// Without DRS, a running machine changes pool only if its host is named.
		spec.Pool, spec.Host = &s.pool.ref, cmp.Or(spec.Host, vm.Runtime.Host)
	}
	return runTask(ctx, c.driver, methods.RelocateVM_Task, &types.RelocateVM_Task{This: vm.Self, Spec: spec})
}

func (s site) hostMounting(needed []moRef) (*entity, error) {
	for _, host := range s.hosts() {
		if inService(host) && !slices.ContainsFunc(needed, func(ds moRef) bool { return !mounts(host, ds) }) {
			return host, nil
		}
	}
	return nil, platform.Errorf(platform.Invalid, "%s has no host in service that reaches all the server's disks", cmp.Or(s.host, s.compute).path).
		Advise("Move the disks to datastores that it can reach, or choose another place.")
}

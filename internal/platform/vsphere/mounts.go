package vsphere

import "strings"

// A datastore that several datacenters mount has one URL, but in each of them
// an id of its own and perhaps another name. vCenter may answer with any of
// these mounts, while hosts and the user's names know only their datacenter's.

func urlKey(url string) string { return strings.TrimRight(url, "/") }

// datastoreByURL prefers the mount of the provider's datacenter.
func (inv *inventory) datastoreByURL(url string) *entity {
	if mounts := inv.byURL[urlKey(url)]; len(mounts) > 0 {
		return inv.byRef[inv.ownMount(mounts[0].ref)]
	}
	return nil
}

func (inv *inventory) mountsOf(datastore moRef) []*entity {
	if e := inv.byRef[datastore]; e != nil {
		return inv.byURL[urlKey(e.storage().Url)]
	}
	return nil
}

// mountIn leaves a datastore as it is unless the datacenter has another mount of it.
func (inv *inventory) mountIn(datacenter *entity, datastore moRef) moRef {
	if !inv.byRef[datastore].within(datacenter) {
		for _, mount := range inv.mountsOf(datastore) {
			if mount.within(datacenter) {
				return mount.ref
			}
		}
	}
	return datastore
}

func (inv *inventory) ownMount(datastore moRef) moRef { return inv.mountIn(inv.datacenter, datastore) }

// pathOn respells a path that may name another mount of the datastore.
func (inv *inventory) pathOn(datastore moRef, path string) string {
	for _, mount := range inv.mountsOf(datastore) {
		if prefix := datastorePrefix(path, mount); prefix != "" && mount.name != inv.byRef[datastore].name {
			return "[" + escapeName(inv.byRef[datastore].name) + "]" + path[len(prefix):]
		}
	}
	return path
}

// mountOf is a datastore as the machine's own datacenter knows it.
func (vm *virtualMachine) mountOf(datastore moRef) moRef {
	return vm.inventory.mountIn(vm.entity(vm.Runtime.Host).enclosing(kindDatacenter), datastore)
}

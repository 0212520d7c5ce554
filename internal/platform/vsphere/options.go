package vsphere

import (
	"fmt"

	"github.com/berth/terraform-provider-berth/internal/platform"
)

// The arguments under `vsphere` that a difference or an error can name.
const (
	AttrCluster      platform.Attribute = "vsphere.cluster"
	AttrResourcePool platform.Attribute = "vsphere.resource_pool"
	AttrHost         platform.Attribute = "vsphere.host"
	AttrDatastore    platform.Attribute = "vsphere.datastore"
	AttrFolder       platform.Attribute = "vsphere.folder"
)

// Placement names where a server lives. An empty name accepts any place.
type Placement struct {
	Cluster, ResourcePool, Host, Datastore, Folder string
}

// ServerOptions are the vSphere settings of a server.
type ServerOptions struct {
	Placement
}

// CreationInputs implements platform.Options.
func (o ServerOptions) CreationInputs() string {
	return fmt.Sprintf("%q", []string{o.Cluster, o.ResourcePool, o.Host, o.Datastore, o.Folder})
}

// VolumeOptions are the vSphere settings of a volume.
type VolumeOptions struct {
	// Datastore may also name a datastore cluster.
	Datastore string
}

// CreationInputs implements platform.Options.
func (o VolumeOptions) CreationInputs() string { return fmt.Sprintf("%q", []string{o.Datastore}) }

// DiskOptions are the vSphere settings of an attachment.
type DiskOptions struct {
	// Independent keeps the disk out of the machine's snapshots.
	Independent bool
	// MultiWriter lets several machines open the disk.
	MultiWriter bool
}

// Shared implements platform.DiskOptions.
func (o DiskOptions) Shared() bool { return o.MultiWriter }

// Fit implements platform.DiskOptions. vSphere changes neither option in place
// on a running machine.
func (o DiskOptions) Fit(have platform.DiskOptions) platform.Fit {
	if have == platform.DiskOptions(o) {
		return platform.Fits
	}
	return platform.NeedsReattaching
}

func serverOptions(spec platform.ServerSpec) ServerOptions {
	options, _ := spec.Options.(ServerOptions)
	return options
}

func volumeOptions(spec platform.VolumeSpec) VolumeOptions {
	options, _ := spec.Options.(VolumeOptions)
	return options
}

// ObservedServer gives the options that describe a server as it is.
func ObservedServer(server *platform.Server) ServerOptions {
	return ServerOptions{Placement: vmOf(server).placement()}
}

// ObservedVolume gives the options that describe a volume as it is.
func ObservedVolume(volume *platform.Volume) VolumeOptions {
	disk := fcdOf(volume)
	return VolumeOptions{Datastore: disk.inventory.shortName(datastores, disk.inventory.byRef[disk.datastore])}
}

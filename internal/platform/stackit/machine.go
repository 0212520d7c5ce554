package stackit

import (
	"cmp"
	"context"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/berth/terraform-provider-berth/internal/platform"
	"github.com/berth/terraform-provider-berth/internal/platform/driverkit"
)

const serversPath = "/servers"

// serverRecord is a server as the API gives it.
type serverRecord struct {
	entry
	Status                                     state
	PowerStatus                                powerStatus
	LaunchedAt, ErrorMessage                   string
	MachineType, AvailabilityZone, KeypairName string
	Labels, Metadata                           driverkit.Tags
	BootVolume                                 struct {
		ID                  string
		DeleteOnTermination bool
	}
	Volumes []string
}

// machine is one reading of a server with its parts. It is never changed. In a
// preview it has only a zone.
type machine struct {
	serverRecord
	size machineType
	// volumes include the boot volume, if there is one.
	volumes []*volume
	nics    []nic
}

// Platform implements platform.Native.
func (*machine) Platform() string { return "stackit" }

func machineOf(server *platform.Server) *machine {
	m, _ := server.Native.(*machine)
	return m
}

func (m *machine) path() string { return serversPath + "/" + m.ID }

// boot is the zero volume for a server that boots from its host's disk.
func (m *machine) boot() *volume { return m.volume(m.BootVolume.ID) }

func (m *machine) volume(id string) *volume {
	if at := slices.IndexFunc(m.volumes, func(v *volume) bool { return v.ID == id }); at >= 0 {
		return m.volumes[at]
	}
	return &volume{}
}

func (d *Driver) readServer(ctx context.Context, id string) (serverRecord, error) {
	record, err := read[serverRecord](ctx, d, serversPath, "server", id)
	if err == nil && record.Status == stateDeleted {
		err = gone("server", record.ID)
	}
	return record, err
}

func (d *Driver) readMachine(ctx context.Context, id string) (*machine, error) {
	record, err := d.readServer(ctx, id)
	if err != nil {
		return nil, err
	}
	m, ids := &machine{serverRecord: record}, record.Volumes
	if boot := record.BootVolume.ID; boot != "" {
		ids = append([]string{boot}, keep(ids, func(id string) bool { return id != boot })...)
	}
	m.volumes = make([]*volume, len(ids))
	var group errgroup.Group
	for i, id := range ids {
		group.Go(func() (err error) {
			if m.volumes[i], err = d.readVolume(ctx, id); platform.Is(err, platform.NotFound) {
				return nil
			}
			return err
		})
	}
	group.Go(func() (err error) {
		m.nics, err = d.readNICs(ctx, m)
		return err
	})
	group.Go(func() error {
		// A type that is no longer offered is not listed.
		types, err := d.machineTypes.all(ctx, d)
		if found := meant(types, record.MachineType); len(found) > 0 {
			m.size = found[0]
		}
		return err
	})
	err = group.Wait()
	m.volumes = keep(m.volumes, func(v *volume) bool { return v != nil })
	return m, err
}

// Server implements platform.Driver.
func (d *Driver) Server(ctx context.Context, ref platform.Ref) (*platform.Server, error) {
	return d.serverWithin(ctx, ref, 0)
}

// SkimServer implements platform.Skimmer. A whole reading takes a call for each volume.
func (d *Driver) SkimServer(ctx context.Context, ref platform.Ref) (*platform.Server, error) {
	return d.serverWithin(ctx, ref, driverkit.SkimAge)
}

func (d *Driver) serverWithin(ctx context.Context, ref platform.Ref, age time.Duration) (*platform.Server, error) {
	key := ref.ID
	if id, isID := parseID(key); isID {
		key = id
	}
	m, err := d.readings.Get(ctx, key, age, func() (*machine, error) { return d.readMachine(ctx, key) })
	if err != nil {
		return nil, err
	}
	return d.server(m), nil
}

func (d *Driver) server(m *machine) *platform.Server {
	server := &platform.Server{
		Ref: platform.Ref{ID: m.ID, Scope: d.scope()}, Name: m.Name, CPUs: m.size.VCPUs, MemoryMiB: m.size.RAM,
		Labels: m.Labels.Labels(), MayHaveUserData: true, ProviderID: providerIDScheme + m.ID, Native: m,
	}
	for _, v := range m.volumes {
		disk := platform.Disk{
			ID: v.ID, VolumeID: v.ID, Paths: []string{cmp.Or(v.Name, v.ID)}, LUN: platform.NoLUN,
			DevicePath: devicePath(v.ID, m.boot().ImageConfig.DiskBus), SizeBytes: v.Size * platform.GiB, Boot: v.ID == m.BootVolume.ID,
		}
		if status, reason := v.Status.status(); status == platform.StatusBusy && v.Status != stateReserved {
			disk.Busy = reason
		}
		// One of Berth's volumes stays that, even if someone boots a server from it.
		if disk.Inborn = disk.Boot; disk.Boot && v.Labels.Get(driverkit.KeyFingerprint) == "" {
			disk.VolumeID = ""
		}
		server.Disks = append(server.Disks, disk)
	}
	for _, n := range m.nics {
		mac, _ := net.ParseMAC(n.MAC)
		server.Networks, server.Addresses = append(server.Networks, platform.Network{Name: n.NetworkID, MAC: mac}), append(server.Addresses, n.addresses()...)
	}
	slices.SortStableFunc(server.Addresses, driverkit.IPv4First)
	server.Addresses = slices.DeleteFunc(server.Addresses, netip.Addr.IsLinkLocalUnicast)
	server.Status, server.Reason, server.Power = m.state()
	all := driverkit.Tags{}
	maps.Copy(all, m.Metadata)
	maps.Copy(all, m.Labels)
	all.Describe(server)
	if boot := server.BootDisk(); boot != nil && !server.Owns(boot) {
		server.Undeletable = platform.Errorf(platform.Invalid, "it boots from %s, which is not a disk that it was made with, and STACKIT cannot detach that", boot).
			Advise("Check that the volume is not set to be deleted with the server, then delete the server in STACKIT.")
	}
	return server
}

// devicePath follows from the volume's id, and from the bus that the server's image asks for.
func devicePath(volumeID, bus string) string {
	const virtioSerial = 20
	if strings.EqualFold(bus, "scsi") {
		return "/dev/disk/by-id/scsi-0QEMU_QEMU_HARDDISK_" + volumeID
	}
	return "/dev/disk/by-id/virtio-" + volumeID[:min(len(volumeID), virtioSerial)]
}

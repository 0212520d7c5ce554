// Package iaastest joins the STACKIT driver to the IaaS stand-in, for tests.
package iaastest

import (
	"context"
	"strconv"

	"github.com/berth/terraform-provider-berth/internal/platform"
	"github.com/berth/terraform-provider-berth/internal/platform/platformtest"
	"github.com/berth/terraform-provider-berth/internal/platform/platformtest/cloudtest"
	"github.com/berth/terraform-provider-berth/internal/platform/stackit"
	"github.com/berth/terraform-provider-berth/internal/sim/iaas"
)

// Harness implements platformtest.Harness.
type Harness struct {
	cloudtest.Base
	Sim *iaas.Sim
	// Config reaches the stand-in. A test may change it before it connects.
	Config stackit.Config
	// Networks are those of ServerSpec.
	Networks []platform.Network
}

// New starts a stand-in that ends with the test, and fails it on any violation.
func New(t platformtest.T, options iaas.Options) *Harness {
	t.Helper()
	sim, err := iaas.Start(t.Context(), options)
	if err != nil {
		t.Fatalf("%v", err)
	}
	return &Harness{
		Base: cloudtest.New(t, sim, "POST servers", "POST volumes"), Sim: sim, Networks: []platform.Network{{Name: iaas.AppNetwork}},
		Config: stackit.Config{
			ProjectID: iaas.ProjectID, Region: iaas.Region, Endpoint: sim.Endpoint, CAFile: sim.CAFile, Dial: cloudtest.DialLoopback,
			Credentials: stackit.Credentials{Token: sim.StaticToken(), TokenEndpoint: sim.TokenURL},
		},
	}
}

// Connect implements platformtest.Harness.
func (h *Harness) Connect() platform.Driver {
	driver, err := stackit.New(h.Config)
	h.Must(err)
	h.T.Cleanup(func() { _ = driver.Close(context.WithoutCancel(h.T.Context())) })
	return driver
}

// Images implements platformtest.Harness.
func (h *Harness) Images() [2]string { return [2]string{iaas.UbuntuImage, iaas.NextUbuntuImage} }

// ServerOptions are those of ServerSpec.
func ServerOptions() stackit.ServerOptions {
	return stackit.ServerOptions{MachineType: iaas.Type2, Zone: iaas.Zone1}
}

// ServerSpec implements platformtest.Harness.
func (h *Harness) ServerSpec(name string) platform.ServerSpec {
	return platform.ServerSpec{Name: name, Image: iaas.UbuntuImage, CPUs: 2, MemoryMiB: 2048, Networks: h.Networks, Options: ServerOptions()}
}

// VolumeSpec implements platformtest.Harness.
func (h *Harness) VolumeSpec(name string) platform.VolumeSpec {
	return platform.VolumeSpec{Name: name, SizeGiB: 1, Options: stackit.VolumeOptions{Zone: iaas.Zone1}}
}

// DiskOptions implements platformtest.Harness. STACKIT has none.
func (h *Harness) DiskOptions() platform.DiskOptions { return nil }

// Census implements platformtest.Harness. A boot volume that its server has
// left behind counts as a volume, and a slot is a place in the order of arrival.
func (h *Harness) Census() (census platformtest.Census) {
	for _, volume := range h.Sim.Volumes() {
		if !volume.Own || volume.ServerID == "" && volume.Status == iaas.VolumeAvailable {
			census.Volumes = append(census.Volumes, platformtest.SeenVolume{ID: volume.ID, Name: volume.Name, SizeGiB: int64(volume.SizeGiB)})
		}
	}
	for _, seen := range h.Sim.Servers() {
		server := platformtest.SeenServer{ID: seen.ID, Name: seen.Name, Running: seen.Status == iaas.ServerActive}
		for i, volume := range seen.Volumes {
			server.Disks = append(server.Disks, platformtest.SeenDisk{VolumeID: volume.ID, Slot: strconv.Itoa(i)})
		}
		census.Servers = append(census.Servers, server)
	}
	return census
}

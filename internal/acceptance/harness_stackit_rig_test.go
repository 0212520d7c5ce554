package acceptance

import (
	"testing"

	"github.com/berth/terraform-provider-berth/internal/sim/iaas"
	"github.com/berth/terraform-provider-berth/internal/sim/iaas/contract"
)

var iaasNames = stackitNames{
	image: iaas.UbuntuImage, otherImage: iaas.NextUbuntuImage, network: iaas.AppNetwork, otherNetwork: iaas.BackendNetwork,
	keyPair: iaas.KeyPair, securityGroup: iaas.SSHGroup,
	imageIDs:   map[string]string{iaas.UbuntuImage: iaas.UbuntuImageID, iaas.NextUbuntuImage: iaas.NextUbuntuImageID},
	networkIDs: map[string]string{iaas.AppNetwork: iaas.AppNetworkID, iaas.BackendNetwork: iaas.BackendNetworkID},
}

// startSTACKIT fails the test if the provider puts a volume's data at risk, leaves a NIC behind, or
// departs from the OpenAPI file.
func startSTACKIT(t *testing.T, options iaas.Options) (site, stackitRig) {
	options.Observe = contract.Observer(t)
	sim := iaas.StartForTest(t, options)
	t.Cleanup(func() {
		for _, nic := range sim.NICs() {
			if nic.ServerID == "" && nic.Name != operatorsNIC {
				t.Errorf("a NIC was left behind: %+v", nic)
			}
		}
	})
	// Unlike the static token, a key can log in again once its tokens have expired.
	env := sim.Env()
	env["STACKIT_SERVICE_ACCOUNT_TOKEN"], env["STACKIT_SERVICE_ACCOUNT_KEY"] = "", sim.ServiceAccountKey()
	return stackitSite(iaasOperator{sim}, env, iaasNames), stackitRig{cloudRig{sim, stackitMethods}, sim}
}

type stackitRig struct {
	cloudRig
	sim *iaas.Sim
}

var stackitMethods = map[request][]string{
	volumeCreation: {"POST volumes"}, volumeDeletion: {"DELETE volumes"},
	serverCreation: {"POST servers"}, serverDeletion: {"DELETE servers"},
	serverStart: {"POST servers start"}, serverStop: {"POST servers stop"},
	diskChange: {"PUT volume-attachments", "DELETE volume-attachments"},
}

var stackitEvents = map[iaas.EventKind]eventKind{
	iaas.Booted: started, iaas.Stopped: shutDown, iaas.PoweredOff: powerCut, iaas.DeletedServer: serverDeleted,
	iaas.Attached: attached, iaas.Detached: detached, iaas.DeletedVolume: volumeDeleted,
}

func (r stackitRig) events() (events []event) {
	for _, e := range r.sim.Events() {
		if kind, ok := stackitEvents[e.Kind]; ok {
			events = append(events, event{Kind: kind, Server: e.Server, Volume: e.Volume})
		}
	}
	return events
}

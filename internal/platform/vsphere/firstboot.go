package vsphere

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/vmware/govmomi/vim25/types"

	"github.com/berth/terraform-provider-berth/internal/platform"
)

// The keys that cloud-init and Ignition read through VMware Tools.
const (
	keyUserData    = "guestinfo.userdata"
	keyMetadata    = "guestinfo.metadata"
	keyIgnition    = "guestinfo.ignition.config.data"
	encodingSuffix = ".encoding"

	// keyAddressing records the static addresses that the first boot was given.
	keyAddressing = "berth.addressing"

	// attrFirstBoot is the documents for the first boot, which have no one argument.
	attrFirstBoot platform.Attribute = "(first-boot metadata)"

	maxHostLabel = 63
)

// staticAddresses is a stored format, keyed by MAC address.
type staticAddresses struct {
	Addresses []netip.Prefix `json:"addresses"`
	Gateways  []netip.Addr   `json:"gateways,omitempty"`
}

func (vm *virtualMachine) addressing() map[string]staticAddresses {
	var recorded map[string]staticAddresses
	// What cannot be read counts as not recorded.
	_ = json.Unmarshal([]byte(vm.extra.get(keyAddressing)), &recorded)
	return recorded
}

// compareAddressing rules out other static addresses after the first boot. A
// guest takes them again only as a new instance, which would also run its
// user data again, on disks that now hold data.
func (c *comparison) compareAddressing(nic types.BaseVirtualEthernetCard, newMAC bool, want platform.Network) {
	if c.want.Newborn || c.have.Marks.Fingerprint == "" || len(want.Addresses) == 0 && nic == nil {
		return
	}
	// The guest knows its addresses by MAC address, so one that is put back brings them back.
	recorded := c.vm.addressing()
	have, known := recorded[want.MAC.String()]
	if !known && nic != nil && (!newMAC || len(want.Addresses) == 0) {
		have = recorded[macOf(nic).String()]
	}
	if !slices.Equal(have.Addresses, want.Addresses) || !slices.Equal(have.Gateways, want.Gateways) {
		c.rebuild(platform.AttrNetworks, "a guest takes static addresses only at its first boot")
	}
}

var (
	gzipMagic = []byte{0x1f, 0x8b}
	utf8BOM   = []byte("\ufeff")
)

func encodedEntries(key string, content []byte) entries {
	encoding := "base64"
	if bytes.HasPrefix(content, gzipMagic) {
		encoding = "gzip+base64"
	}
	return entries{key: base64.StdEncoding.EncodeToString(content), key + encodingSuffix: encoding}
}

// userDataEntries hands the document to whichever of the two it is written for.
// Both refuse a byte order mark.
func userDataEntries(content []byte) entries {
	content = bytes.TrimPrefix(content, utf8BOM)
	switch {
	case len(content) == 0:
		return entries{}
	case isIgnition(content):
		return encodedEntries(keyIgnition, content)
	default:
		return encodedEntries(keyUserData, content)
	}
}

func isIgnition(content []byte) bool {
	var source io.Reader = bytes.NewReader(content)
	if unzipped, err := gzip.NewReader(bytes.NewReader(content)); err == nil {
		source = unzipped
	}
	var document struct{ Ignition *struct{ Version string } }
	return json.NewDecoder(source).Decode(&document) == nil && document.Ignition != nil
}

// The documents are JSON, which is also YAML, so no value can become syntax.
type (
	cloudMetadata struct {
		InstanceID string        `json:"instance-id"`
		Hostname   string        `json:"local-hostname"`
		Network    *cloudNetwork `json:"network,omitempty"`
	}
	cloudNetwork struct {
		Version   int                      `json:"version"`
		Ethernets map[string]cloudEthernet `json:"ethernets"`
	}
	cloudEthernet struct {
		Match       map[string]string `json:"match"`
		DHCP4       bool              `json:"dhcp4"`
		Addresses   []netip.Prefix    `json:"addresses,omitempty"`
		Routes      []cloudRoute      `json:"routes,omitempty"`
		Nameservers *cloudNameservers `json:"nameservers,omitempty"`
	}
	cloudRoute struct {
		To  string     `json:"to"`
		Via netip.Addr `json:"via"`
	}
	cloudNameservers struct {
		Addresses []netip.Addr `json:"addresses,omitempty"`
		Search    []string     `json:"search,omitempty"`
	}
)

// needsNetworkConfig is false where cloud-init's default, DHCP on the first
// interface, is right. Then the metadata needs no MAC address and fits into the clone.
func needsNetworkConfig(spec platform.ServerSpec) bool {
	return len(spec.Networks) > 1 || len(spec.DNSServers)+len(spec.DNSSearch) > 0 || hasStaticAddress(spec)
}

func hasStaticAddress(spec platform.ServerSpec) bool {
	return slices.ContainsFunc(spec.Networks, func(n platform.Network) bool { return len(n.Addresses) > 0 })
}

// firstBootEntries builds the documents for a machine with the given interfaces.
func (c *comparison) firstBootEntries(instanceID string, nics []types.BaseVirtualEthernetCard) entries {
	spec := c.want
	metadata := cloudMetadata{InstanceID: instanceID, Hostname: hostName(spec.Name)}
	addressing := map[string]staticAddresses{}
	if needsNetworkConfig(spec) && len(nics) > 0 {
		metadata.Network = &cloudNetwork{Version: 2, Ethernets: map[string]cloudEthernet{}}
		for i, nic := range nics {
			var want platform.Network
			if i < len(spec.Networks) {
				want = spec.Networks[i]
			}
			mac := macOf(nic).String()
			metadata.Network.Ethernets[fmt.Sprintf("nic%d", i)] = newCloudEthernet(spec, want, mac)
			if len(want.Addresses) > 0 {
				addressing[mac] = staticAddresses{want.Addresses, want.Gateways}
			}
		}
	}
	wanted, customized := userDataEntries(spec.UserData.Content), c.options.Customization != nil
	if customized {
		// The customization sets up the network, and cloud-init must not undo that.
		wanted[keyCustomized], metadata.Network = "1", nil
	}
	if entries(c.options.ExtraConfig).get(keyMetadata) == "" && (!customized || len(spec.UserData.Content) > 0) {
		maps.Copy(wanted, encodedEntries(keyMetadata, mustJSON(metadata)))
	}
	if len(addressing) > 0 {
		wanted[keyAddressing] = string(mustJSON(addressing))
	}
	return wanted
}

func newCloudEthernet(spec platform.ServerSpec, want platform.Network, mac string) cloudEthernet {
	ethernet := cloudEthernet{Match: map[string]string{"macaddress": mac}, DHCP4: len(want.Addresses) == 0, Addresses: want.Addresses}
	for _, gateway := range want.Gateways {
		route := cloudRoute{To: "::/0", Via: gateway}
		if gateway.Is4() {
			route.To = "0.0.0.0/0"
		}
		ethernet.Routes = append(ethernet.Routes, route)
	}
	if len(spec.DNSServers)+len(spec.DNSSearch) > 0 {
		ethernet.Nameservers = &cloudNameservers{spec.DNSServers, spec.DNSSearch}
	}
	return ethernet
}

// mustJSON is for types of this package, all of which can be encoded.
func mustJSON[T any](value T) []byte {
	encoded, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return encoded
}

// hostName makes a valid host name of a server's name.
func hostName(name string) string {
	var labels []string
	for label := range strings.SplitSeq(strings.ToLower(name), ".") {
		words := strings.FieldsFunc(label, func(r rune) bool { return (r < 'a' || r > 'z') && (r < '0' || r > '9') })
		if label = strings.Join(words, "-"); label != "" {
			labels = append(labels, strings.TrimRight(label[:min(len(label), maxHostLabel)], "-"))
		}
	}
	return cmp.Or(strings.Join(labels, "."), "server")
}

// compareFirstBoot completes the documents once the interfaces have their MAC
// addresses. It also writes user data that is not in the fingerprint, and may
// have changed since an earlier run made the machine.
func (c *comparison) compareFirstBoot() {
	if !c.want.Newborn || c.have.Power != platform.Stopped || slices.ContainsFunc(c.fixes, func(f fix) bool { return f.Attribute == platform.AttrNetworks }) {
		return
	}
	c.setExtra(attrFirstBoot, c.firstBootEntries(c.have.Marks.Token, c.vm.nics()))
}

package azure

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"

	"github.com/berth/terraform-provider-berth/internal/platform"
	"github.com/berth/terraform-provider-berth/internal/platform/driverkit"
)

// nic is one reading of a network interface.
type nic struct {
	id resourceID
	// whole is all of it, since a write must send back what others have set.
	whole object
	etag  string
	// madeFor names the server that Berth made it for, and holder is the id of the machine that has it.
	madeFor, holder string
	// goesWithMachine means that Azure deletes it with the machine.
	goesWithMachine bool
	network         platform.Network
	addresses       []netip.Addr
}

type reference struct {
	ID string `json:"id"`
}

type ipConfiguration struct {
	Properties struct {
		Primary                   bool
		Subnet                    reference
		PrivateIPAddress          string
		PrivateIPAddressVersion   ipVersion
		PrivateIPAllocationMethod string
	}
}

type ipVersion string

const (
	ipv4 ipVersion = "IPv4"
	ipv6 ipVersion = "IPv6"

	staticAllocation, dynamicAllocation = "Static", "Dynamic"
)

// object is JSON of which only some members are understood.
type object map[string]json.RawMessage

func member[T any](o object, key string) (v T) {
	_ = json.Unmarshal(o[key], &v) // a missing member is zero
	return v
}

func with[T any](o object, key string, v T) object {
	edited := object{}
	maps.Copy(edited, o)
	edited[key], _ = json.Marshal(v) // all are plain data
	return edited
}

func (d *Driver) readNIC(ctx context.Context, id resourceID) (nic, error) {
	whole, err := get[object](ctx, d, id.path(), networkAPI)
	if err != nil {
		return nic{}, err
	}
	properties := member[object](whole, "properties")
	n := nic{
		id: id, whole: whole, etag: member[string](whole, "etag"),
		madeFor: member[driverkit.Tags](whole, "tags").Get(driverkit.KeyServer), holder: member[reference](properties, "virtualMachine").ID,
	}
	n.network.MAC, _ = net.ParseMAC(member[string](properties, "macAddress")) // it has none before its first boot
	for i, configuration := range member[[]ipConfiguration](properties, "ipConfigurations") {
		p := configuration.Properties
		subnetID, _ := d.parseSubnet(p.Subnet.ID)
		n.network.Name = subnetID.String()
		address, err := netip.ParseAddr(p.PrivateIPAddress)
		if err != nil {
			continue
		}
		n.addresses = append(n.addresses, address)
		// Further IPv4 addresses are other people's, such as those of pods.
		if strings.EqualFold(p.PrivateIPAllocationMethod, staticAllocation) && (i == 0 || address.Is6()) {
			within, err := d.subnet(ctx, subnetID)
			if err != nil {
				return n, driverkit.UnlessGone(err)
			}
			n.network.Addresses = append(n.network.Addresses, within.prefixOf(address))
		}
	}
	return n, nil
}

// readNICs puts the primary interface first.
func (d *Driver) readNICs(ctx context.Context, m *machine) ([]nic, error) {
	var nics []nic
	for _, entry := range value(m.properties.NetworkProfile).NetworkInterfaces {
		id, ok := d.parse(nicKind, value(value(entry).ID))
		if !ok {
			continue
		}
		n, err := d.readNIC(ctx, id)
		if platform.Is(err, platform.NotFound) {
			continue // The machine is being deleted.
		}
		if err != nil {
			return nil, err
		}
		n.goesWithMachine = value(value(entry.Properties).DeleteOption) == armcompute.DeleteOptionsDelete
		at := len(nics)
		if value(value(entry.Properties).Primary) {
			at = 0
		}
		nics = slices.Insert(nics, at, n)
	}
	return nics, nil
}

func networkProfile(nics []nic) *armcompute.NetworkProfile {
	profile := &armcompute.NetworkProfile{}
	for i, n := range nics {
		properties := &armcompute.NetworkInterfaceReferenceProperties{Primary: new(i == 0)}
		if n.goesWithMachine {
			properties.DeleteOption = new(armcompute.DeleteOptionsDelete)
		}
		profile.NetworkInterfaces = append(profile.NetworkInterfaces, &armcompute.NetworkInterfaceReference{ID: new(n.id.String()), Properties: properties})
	}
	return profile
}

// nicID follows from the server's name, so that the next try finds what a killed one left.
func nicID(server resourceID, index int) resourceID {
	const longest = 70
	id := server
	if len(id.name) > longest {
		id.name = id.name[:longest-10] + "-" + driverkit.Digest(id.name)
	}
	id.kind, id.name = nicKind, fmt.Sprintf("%s-nic%d", id.name, index)
	return id
}

// makeNICs makes the interfaces of a spec's networks from the given one on. It
// also returns those that it made before a failure.
func (d *Driver) makeNICs(ctx context.Context, server resourceID, location string, spec platform.ServerSpec, first int) (made []nic, _ error) {
	for i := first; i < len(spec.Networks); i++ {
		id := nicID(server, i)
		left, err := d.readNIC(ctx, id)
		switch {
		case platform.Is(err, platform.NotFound):
		case err != nil:
			return made, err
		case server.is(left.holder) && first == 0:
			return made, platform.Errorf(platform.Busy, "the interface %q still belongs to a machine of this name", id.name)
		case !strings.EqualFold(left.madeFor, server.name) || left.holder != "":
			return made, invalid(driverkit.NetworkAttribute(i), "the network interface %q already exists, and is not a leftover of Berth's", id.name).
				Advise("It was left untouched. Choose another name for the server, or delete that interface.")
		}
		n := nic{id: id, etag: left.etag, madeFor: server.name, goesWithMachine: !d.stackHub}
		n.whole = with(with(nil, "location", location), "tags", driverkit.Tags{driverkit.KeyServer: server.name})
		if len(spec.DNSServers) > 0 {
			n.whole = with(n.whole, "properties", with(nil, "dnsSettings", with(nil, "dnsServers", spec.DNSServers)))
		}
		made = append(made, n)
		if err := d.writeNIC(ctx, n, spec.Networks[i], i); err != nil {
			return made, err
		}
	}
	return made, nil
}

// writeNIC puts an interface on a network, and keeps all else about it.
func (d *Driver) writeNIC(ctx context.Context, n nic, want platform.Network, index int) error {
	subnetID, err := d.checkNetwork(ctx, want, index)
	if err != nil {
		return err
	}
	static := map[ipVersion]netip.Addr{}
	for _, prefix := range want.Addresses {
		static[map[bool]ipVersion{true: ipv4, false: ipv6}[prefix.Addr().Is4()]] = prefix.Addr()
	}
	properties := member[object](n.whole, "properties")
	configurations := member[[]object](properties, "ipConfigurations")
	versionOf := func(configuration object) ipVersion {
		return cmp.Or(member[ipVersion](member[object](configuration, "properties"), "privateIPAddressVersion"), ipv4)
	}
	// Azure wants an IPv4 address even beside an IPv6 one.
	for _, version := range []ipVersion{ipv4, ipv6} {
		at := slices.IndexFunc(configurations, func(c object) bool { return versionOf(c) == version })
		if at < 0 && (version == ipv4 || static[version].IsValid()) {
			own := with(with(nil, "privateIPAddressVersion", version), "primary", version == ipv4)
			at, configurations = len(configurations), append(configurations, with(with(nil, "name", strings.ToLower(string(version))), "properties", own))
		}
		if at < 0 {
			continue
		}
		if version == ipv6 && !static[ipv6].IsValid() && slices.ContainsFunc(n.network.Addresses, func(p netip.Prefix) bool { return p.Addr().Is6() }) {
			// Left as a dynamic one, it would bar subnets that have no IPv6.
			configurations = slices.Delete(configurations, at, at+1)
			continue
		}
		own := with(member[object](configurations[at], "properties"), "privateIPAllocationMethod", dynamicAllocation)
		if delete(own, "privateIPAddress"); static[version].IsValid() {
			own = with(with(own, "privateIPAllocationMethod", staticAllocation), "privateIPAddress", static[version])
		}
		configurations[at] = with(configurations[at], "properties", own)
	}
	for i, configuration := range configurations {
		configurations[i] = with(configuration, "properties", with(member[object](configuration, "properties"), "subnet", reference{subnetID.String()}))
	}
	body, _ := json.Marshal(with(n.whole, "properties", with(properties, "ipConfigurations", configurations)))
	err = d.write(ctx, call{method: http.MethodPut, url: d.url(n.id.path(), networkAPI), body: body, ifMatch: n.etag})
	if platform.Is(err, platform.Invalid) {
		return platform.AsError(err).At(driverkit.NetworkAttribute(index))
	}
	return err
}

// deleteNICs deletes those that Berth made for the server, and that no machine has.
func (d *Driver) deleteNICs(ctx context.Context, server resourceID, nics []nic) error {
	for _, n := range nics {
		if !strings.EqualFold(n.madeFor, server.name) {
			continue
		}
		now, err := d.readNIC(ctx, n.id)
		if err == nil && now.holder == "" && strings.EqualFold(now.madeFor, server.name) {
			err = d.write(ctx, call{method: http.MethodDelete, url: d.url(n.id.path(), networkAPI)})
		}
		if err != nil && !platform.Is(err, platform.NotFound) {
			return platform.AsError(err).Within("deleting the interface %q", n.id.name)
		}
	}
	return nil
}

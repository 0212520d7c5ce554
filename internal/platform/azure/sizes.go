package azure

import (
	"context"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"

	"github.com/berth/terraform-provider-berth/internal/platform"
	"github.com/berth/terraform-provider-berth/internal/platform/driverkit"
)

// size is a machine type. Only its name is set if the account may not list them.
type size struct {
	driverkit.MachineType
	known                          bool
	maxDisks, maxAccelerated       int
	hasTemporaryDisk, takesPremium bool
	controllers, zones             []string
}

// sizeTable is by the name in lower case.
type sizeTable map[string]size

type resourceSKU struct {
	Name, ResourceType string
	Locations          []string
	Capabilities       []struct{ Name, Value string }
	LocationInfo       []struct{ Zones []string }
}

func (s resourceSKU) size() size {
	values := map[string]string{}
	for _, capability := range s.Capabilities {
		values[capability.Name] = capability.Value
	}
	number := func(name string) float64 {
		value, _ := strconv.ParseFloat(values[name], 64) // a missing capability is none
		return value
	}
	result := size{
		MachineType: driverkit.MachineType{Name: s.Name, CPUs: int(number("vCPUs")), MemoryMiB: int64(number("MemoryGB") * 1024)},
		known:       true, maxDisks: int(number("MaxDataDiskCount")), maxAccelerated: int(number("MaxWriteAcceleratorDisksAllowed")),
		hasTemporaryDisk: number("MaxResourceVolumeMB") > 0, takesPremium: !strings.EqualFold(values["PremiumIO"], "False"),
		controllers: []string{scsi},
	}
	if usable := int(number("vCPUsAvailable")); usable > 0 {
		result.CPUs = usable
	}
	if types := values["DiskControllerTypes"]; types != "" {
		result.controllers = strings.Split(strings.ReplaceAll(types, " ", ""), ",")
	}
	for _, info := range s.LocationInfo {
		result.zones = append(result.zones, info.Zones...)
	}
	return result
}

const (
	scsi = "SCSI"
	nvme = "NVMe"
)

// sizeTable is empty for an account whose rights end at its resource group.
func (d *Driver) sizeTable(ctx context.Context, location string) (sizeTable, error) {
	return d.sizes.Get(ctx, location, func() (sizeTable, error) {
		address := d.url(joinPath("subscriptions", d.config.SubscriptionID, "providers", machineKind.namespace, "skus"), skuAPI)
		if !d.stackHub {
			address += "&$filter=" + url.PathEscape("location eq '"+strings.ReplaceAll(location, "'", "''")+"'")
		}
		skus, err := list[resourceSKU](ctx, d, address)
		if err != nil && !platform.Is(err, platform.Denied) {
			return nil, driverkit.UnlessGone(err)
		}
		table := sizeTable{}
		for _, sku := range skus {
			if sku.ResourceType == machineKind.collection && slices.ContainsFunc(sku.Locations, func(l string) bool { return normalLocation(l) == location }) {
				table[strings.ToLower(sku.Name)] = sku.size()
			}
		}
		return table, nil
	})
}

func (t sizeTable) find(name string) size {
	name = strings.TrimSpace(name)
	if found, ok := t[strings.ToLower(name)]; ok {
		return found
	}
	return size{MachineType: driverkit.MachineType{Name: name}}
}

// choose finds the type that a spec names, and holds it to the spec's minimums.
func (t sizeTable) choose(name, location string, spec platform.ServerSpec) (size, error) {
	chosen := t.find(name)
	var failure *platform.Error
	switch {
	case chosen.known:
		failure = chosen.CheckMinimums(spec)
	case name == "":
		failure = invalid(AttrMachineType, "a server on Azure needs a machine type").Advise("Set `azure.machine_type`%s.", t.suggest(spec))
	case len(t) > 0:
		failure = invalid(AttrMachineType, "there is no machine type %q in %s", name, location).Advise("Choose another%s.", t.suggest(spec))
	case spec.CPUs > 0 || spec.MemoryMiB > 0:
		failure = invalid(AttrMachineType, "Azure lists no machine types in %s for this account, so `cpus` and `memory_mib` cannot be checked", location).
			Advise("Check the location, and grant Microsoft.Compute/skus/read on the subscription; or remove both arguments.")
	}
	if failure != nil {
		return chosen, failure
	}
	return chosen, nil
}

func (t sizeTable) suggest(spec platform.ServerSpec) string {
	var types []driverkit.MachineType
	for _, each := range t {
		types = append(types, each.MachineType)
	}
	return driverkit.Suggest(types, spec)
}

func (s size) refuses(sku SKU) bool { return s.known && !s.takesPremium && sku.premium() }

func (s size) checkBootSKU(sku SKU) *platform.Error {
	if !s.refuses(sku) {
		return nil
	}
	return invalid(AttrBootSKU, "the machine type %s does not take %s disks", s.Name, sku).Advise("Choose a type with an `s` in its name, or a Standard SKU.")
}

func (s size) slots() platform.Slots {
	return platform.Slots{Count: lunCount, MaxDisks: s.maxDisks, Advice: "A larger `machine_type` takes more disks."}
}

func (s size) hardware() *armcompute.HardwareProfile {
	return &armcompute.HardwareProfile{VMSize: new(armcompute.VirtualMachineSizeTypes(s.Name))}
}

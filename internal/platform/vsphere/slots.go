package vsphere

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/vmware/govmomi/vim25/types"

	"github.com/berth/terraform-provider-berth/internal/platform"
)

const (
	// lowLUNs lie on the units that every SCSI controller has.
	lowLUNs = 59
	allLUNs = 255

	controllerUnit = 7
	lastLowUnit    = 15
	lastHighUnit   = 64

	// firstDataBus is the controller that a new server is given.
	firstDataBus = 1

	minVolumeHardware   = 13
	minHighUnitHardware = 14
)

type scsiSlot struct{ bus, unit int32 }

func (s scsiSlot) String() string { return fmt.Sprintf("scsi%d:%d", s.bus, s.unit) }

// lunSlots is the fixed map from LUN to slot. It fills the low units of all
// four controllers first, and leaves scsi0:0 to the boot disk.
var lunSlots = func() []scsiSlot {
	var slots []scsiSlot
	for _, units := range [][2]int32{{0, lastLowUnit}, {lastLowUnit + 1, lastHighUnit}} {
		for _, bus := range []int32{1, 2, 3, 0} {
			for unit := units[0]; unit <= units[1]; unit++ {
				if slot := (scsiSlot{bus, unit}); unit != controllerUnit && slot != (scsiSlot{}) {
					slots = append(slots, slot)
				}
			}
		}
	}
	return slots
}()

// lun is platform.NoLUN for a slot outside the map.
func (s scsiSlot) lun() platform.LUN { return platform.LUN(slices.Index(lunSlots, s)) }

func hardwareVersion(version string) (int, bool) {
	number, err := strconv.Atoi(strings.TrimPrefix(version, "vmx-"))
	return number, err == nil && number > 0
}

const upgradeAdvice = "Raise `vsphere.hardware_version`, or use a newer template."

// dataSlots tells which LUNs a machine has. A hardware version that cannot be
// read blocks nothing: vCenter has the last word anyway.
func dataSlots(version string, devices deviceList) platform.Slots {
	slots := platform.Slots{Count: allLUNs, Blocked: map[platform.LUN]string{}}
	if number, known := hardwareVersion(version); known && number < minVolumeHardware {
		slots.Refusal = platform.Errorf(platform.Invalid, "the virtual hardware is %s, and volumes need vmx-%d or later", version, minVolumeHardware).
			Advise(upgradeAdvice)
	} else if known && number < minHighUnitHardware {
		slots.Count = lowLUNs
		slots.Advice = fmt.Sprintf("From vmx-%d on, a server has %d LUNs. %s", minHighUnitHardware, allLUNs, upgradeAdvice)
	}
	var controllers [4]types.BaseVirtualSCSIController
	for bus := range int32(len(controllers)) {
		controllers[bus] = devices.scsiController(bus)
	}
	for lun, slot := range lunSlots[:slots.Count] {
		controller, kind := controllers[slot.bus], controllerKind(controllers[firstDataBus])
		if controller != nil {
			kind = controllerKind(controller)
		}
		switch {
		case controller != nil && sharesBus(controller):
			slots.Blocked[platform.LUN(lun)] = "its controller shares its bus with other machines"
		case slot.unit > lastLowUnit && kind != ParaVirtual:
			slots.Blocked[platform.LUN(lun)] = "only a PVSCSI controller has units above 15"
			slots.Advice = "Only PVSCSI controllers take more than 15 disks."
		}
	}
	for _, device := range devices {
		if _, isDisk := device.(*types.VirtualDisk); !isDisk {
			if _, lun := devices.address(device); lun != platform.NoLUN && int(lun) < slots.Count {
				slots.Blocked[lun] = "a device that is no disk is there"
			}
		}
	}
	return slots
}

func sharesBus(controller types.BaseVirtualSCSIController) bool {
	sharing := controller.GetVirtualSCSIController().SharedBus
	return sharing != "" && sharing != types.VirtualSCSISharingNoSharing
}

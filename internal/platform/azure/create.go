package azure

import (
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"

	"github.com/berth/terraform-provider-berth/internal/platform"
	"github.com/berth/terraform-provider-berth/internal/platform/driverkit"
)

// blueprint is a spec with all that it names resolved.
type blueprint struct {
	*machine
	image                   *image
	scaleSet, encryptionSet string
	login                   *armcompute.OSProfile
}

func (d *Driver) blueprint(ctx context.Context, spec platform.ServerSpec) (b blueprint, err error) {
	if err := d.CheckServerLimits(spec); err != nil {
		return b, err
	}
	options := serverOptions(spec)
	b.machine = &machine{id: d.named(machineKind, spec.Name), zone: options.Zone, zoneIsOpen: options.ScaleSet != ""}
	if options.UltraDisks {
		b.properties.AdditionalCapabilities = ultraCapability()
	}
	if b.location, err = d.location(ctx); err != nil {
		return b, err
	}
	if b.image, err = d.image(ctx, spec.Image, platform.AttrImage); err != nil {
		return b, err
	}
	table, err := d.sizeTable(ctx, b.location)
	if err != nil {
		return b, err
	}
	if b.size, err = table.choose(options.MachineType, b.location, spec); err != nil {
		return b, err
	}
	if err := cmp.Or(b.size.checkZone(b.zone, b.location), b.image.checkSecurity(b.size)); err != nil {
		return b, err
	}
	if len(spec.Networks) == 0 && !spec.NetworksPending {
		return b, invalid(platform.AttrNetworks, "a server on Azure needs a network").Advise("Give it a subnet under `networks`.")
	}
	if err := b.size.checkBootSKU(options.BootSKU); err != nil {
		return b, err
	}
	if err := d.checkNewNetworks(ctx, spec.Networks); err != nil {
		return b, err
	}
	if b.scaleSet, err = d.checkScaleSet(ctx, options); err != nil {
		return b, err
	}
	if b.encryptionSet, err = d.encryptionSet(options.BootEncryptionSet, AttrBootEncryptionSet); err != nil {
		return b, err
	}
	b.login, err = osProfile(spec, b.image)
	return b, err
}

// encryptionSet is empty for no text.
func (d *Driver) encryptionSet(text string, attribute platform.Attribute) (string, error) {
	if text == "" {
		return "", nil
	}
	id, err := d.reference(encryptionSetKind, text, attribute)
	return id.String(), err
}

func (d *Driver) checkScaleSet(ctx context.Context, options ServerOptions) (string, error) {
	if options.ScaleSet == "" {
		return "", nil
	}
	id, err := d.reference(scaleSetKind, options.ScaleSet, AttrScaleSet)
	if err != nil {
		return "", err
	}
	set, err := get[struct {
		Zones      []string
		Properties struct{ OrchestrationMode armcompute.OrchestrationMode }
	}](ctx, d, id.path(), computeAPI)
	switch {
	case platform.Is(err, platform.NotFound):
		err = invalid(AttrScaleSet, "there is no scale set %s", id).Advise("Check its id.")
	case err != nil:
	case id != d.named(scaleSetKind, id.name):
		err = invalid(AttrScaleSet, "the scale set %q is in another resource group than its members would be", id.name).Advise("Use a provider for the group %q.", id.group)
	case set.Properties.OrchestrationMode != armcompute.OrchestrationModeFlexible:
		err = invalid(AttrScaleSet, "the scale set %q is not Flexible", id.name).Advise("Use one with the Flexible orchestration mode.")
	case options.Zone != "" && !slices.Contains(set.Zones, options.Zone):
		err = invalid(AttrZone, "the scale set %q does not span the zone %q", id.name, options.Zone).Advise("Choose one of %q, or none.", set.Zones)
	}
	return id.String(), err
}

var (
	notInHostName = regexp.MustCompile(`[^A-Za-z0-9-]`)
	// reservedUsers are those that Azure refuses.
	reservedUsers = strings.Fields(`1 123 a actuser adm admin admin1 admin2 administrator aspnet backup console david guest john owner root server sql
		support support_388945a0 sys test test1 test2 test3 user user1 user2 user3 user4 user5`)
)

const maxWindowsName, maxLinuxName = 15, 64

// osProfile is nil for a specialized image, which keeps the accounts and the name that it has.
func osProfile(spec platform.ServerSpec, from *image) (*armcompute.OSProfile, error) {
	options := serverOptions(spec)
	if from.specialized {
		if len(spec.UserData.Content) > 0 || len(options.SSHKeys) > 0 || options.AdminPassword+options.AdminUsername+options.ComputerName != "" {
			return nil, invalid(platform.AttrImage, "the image is specialized, so it takes no login, computer name or user data").Advise("Remove them, or use a generalized image.")
		}
		return nil, nil
	}
	user, windows := cmp.Or(options.AdminUsername, DefaultAdmin), from.os == armcompute.OperatingSystemTypesWindows
	name, longest := cmp.Or(options.ComputerName, strings.Trim(notInHostName.ReplaceAllString(spec.Name, "-"), "-")), maxLinuxName
	if windows {
		longest = maxWindowsName
	}
	switch {
	case len(name) > longest:
		return nil, invalid(AttrComputerName, "the computer name %q is longer than the %d characters that the guest takes", name, longest).Advise("Set `azure.computer_name` to a shorter one.")
	case slices.Contains(reservedUsers, strings.ToLower(user)):
		return nil, invalid(AttrAdminUsername, "Azure does not take the user name %q", user).Advise("Choose another, such as %q.", DefaultAdmin)
	case windows && (options.AdminPassword == "" || len(options.SSHKeys) > 0):
		return nil, invalid(AttrAdminPassword, "a Windows server logs in by password, and not by SSH key").Advise("Set `azure.admin_password_wo`, and no `ssh_public_keys`.")
	case options.AdminPassword == "" && len(options.SSHKeys) == 0:
		return nil, invalid(AttrSSHKeys, "Azure makes no server without a way to log in").Advise("Set `azure.ssh_public_keys` or `azure.admin_password_wo`.")
	}
	profile := &armcompute.OSProfile{
		ComputerName: &name, AdminUsername: &user, AdminPassword: optional(options.AdminPassword),
		CustomData: optional(base64.StdEncoding.EncodeToString(spec.UserData.Content)),
	}
	if len(options.SSHKeys) > 0 {
		profile.LinuxConfiguration = &armcompute.LinuxConfiguration{DisablePasswordAuthentication: new(options.AdminPassword == ""), SSH: &armcompute.SSHConfiguration{}}
	}
	for _, key := range options.SSHKeys {
		profile.LinuxConfiguration.SSH.PublicKeys = append(profile.LinuxConfiguration.SSH.PublicKeys,
			&armcompute.SSHPublicKey{Path: new("/home/" + user + "/.ssh/authorized_keys"), KeyData: new(driverkit.PlainText([]byte(key)))})
	}
	return profile, nil
}

// PreviewServer implements platform.Driver.
func (d *Driver) PreviewServer(ctx context.Context, spec platform.ServerSpec) (platform.ServerPreview, error) {
	b, err := d.blueprint(ctx, spec)
	if err != nil {
		return platform.ServerPreview{}, err
	}
	preview := platform.ServerPreview{Place: d.groupPath(), ID: b.id.String(), ImageID: driverkit.Digest(b.image.id), Slots: b.size.slots(), Native: b.machine}
	for _, lun := range b.image.dataLUNs {
		preview.Disks = append(preview.Disks, platform.Disk{ID: fmt.Sprint(lun), LUN: platform.LUN(lun), Paths: []string{"a data disk of the image"}, Inborn: true})
	}
	return preview, nil
}

// CreateServer implements platform.Driver. A machine whose creation fails is
// returned as failed, so that it gets deleted.
func (d *Driver) CreateServer(ctx context.Context, birth platform.ServerBirth) (*platform.Server, error) {
	b, err := d.blueprint(ctx, birth.Spec)
	if err != nil {
		return nil, err
	}
	nics, err := d.makeNICs(ctx, b.id, b.location, birth.Spec, 0)
	nameLost := false
	if err == nil {
		vm := d.newMachine(b, birth, nics)
		err = d.putMachine(ctx, b.id, vm)
		for fitToImage(vm.Properties, answerOf(err)) {
			err = d.putMachine(ctx, b.id, vm)
		}
		nameLost = platform.Is(err, platform.Conflict)
	}
	if err == nil || failedLate(err) {
		server, readErr := d.Server(ctx, platform.Ref{ID: b.id.String()})
		if err == nil || !platform.Is(readErr, platform.NotFound) {
			return server, driverkit.UnlessGone(readErr)
		}
	}
	if hasCode(err, codeGroupNotFound) {
		return nil, d.noGroup()
	}
	if failure := platform.AsError(err); (nameLost || !failure.Kind.Passes()) && ctx.Err() == nil {
		if left := d.deleteNICs(ctx, b.id, nics); left != nil {
			return nil, failure.Advise("%s Its network interfaces, named %q and so on, are left for the next try.", failure.Advice, nics[0].id.name)
		}
	}
	return nil, err
}

// fitToImage takes up what only a refusal tells about the image, and reports whether that changed anything.
func fitToImage(vm *armcompute.VirtualMachineProperties, refusal *answer) bool {
	switch boot := vm.StorageProfile.OSDisk; {
	case refusal == nil || refusal.late:
		return false
	case boot.DiskSizeGB != nil && strings.EqualFold(refusal.Target, "osDisk.diskSizeGB"):
		// The size is a minimum, and the image's own is larger.
		boot.DiskSizeGB = nil
	case vm.SecurityProfile == nil && strings.Contains(refusal.Message, "with 'TrustedLaunch' security type"):
		// The account may deploy the image, but not read it.
		vm.SecurityProfile = securityProfile(armcompute.SecurityTypesTrustedLaunch)
	default:
		return false
	}
	return true
}

func (d *Driver) putMachine(ctx context.Context, id resourceID, vm armcompute.VirtualMachine) error {
	defer d.readings.Forget(id.key())
	if d.stackHub {
		// It has no conditions, so the most that can be done is to look as late as possible.
		if _, err := d.readModel(ctx, id); !platform.Is(err, platform.NotFound) {
			return cmp.Or(err, error(platform.Errorf(platform.Conflict, "a machine of this name has just appeared")))
		}
	}
	return await(ctx, d, func(ctx context.Context, c *connection) (*runtime.Poller[armcompute.VirtualMachinesClientCreateOrUpdateResponse], error) {
		return c.machines.BeginCreateOrUpdate(ctx, id.group, id.name, vm, &armcompute.VirtualMachinesClientBeginCreateOrUpdateOptions{IfNoneMatch: new("*")})
	})
}

// newMachine leaves the boot disk's name to Azure, so that it can never be another disk's.
func (d *Driver) newMachine(b blueprint, birth platform.ServerBirth, nics []nic) armcompute.VirtualMachine {
	withMachine := d.deleteOption(armcompute.DiskDeleteOptionTypesDelete)
	storage := &armcompute.StorageProfile{ImageReference: &b.image.reference, OSDisk: &armcompute.OSDisk{
		CreateOption: new(armcompute.DiskCreateOptionTypesFromImage), DeleteOption: withMachine, DiskSizeGB: optional(int32(birth.Spec.BootDiskGiB)),
		ManagedDisk: managedDisk("", b.encryptionSet),
	}}
	storage.OSDisk.ManagedDisk.StorageAccountType = optional(armcompute.StorageAccountTypes(serverOptions(birth.Spec).BootSKU))
	for _, lun := range b.image.dataLUNs {
		storage.DataDisks = append(storage.DataDisks, &armcompute.DataDisk{
			Lun: &lun, CreateOption: new(armcompute.DiskCreateOptionTypesFromImage), DeleteOption: withMachine, ManagedDisk: managedDisk("", b.encryptionSet),
		})
	}
	for _, attach := range birth.Attach {
		storage.DataDisks = append(storage.DataDisks, d.dataDisk(attach, b.encryptionSet))
	}
	vm := armcompute.VirtualMachine{
		Location: &b.location, Zones: zoneList(b.zone), Plan: b.image.plan,
		Tags: toSDKTags(driverkit.Tags{}.WithMetadata(birth.Spec.Metadata).WithMarks(birth.Marks)),
		Properties: &armcompute.VirtualMachineProperties{
			HardwareProfile: b.size.hardware(), AdditionalCapabilities: b.properties.AdditionalCapabilities,
			StorageProfile: storage, OSProfile: b.login, NetworkProfile: networkProfile(nics), SecurityProfile: securityProfile(b.image.security),
		},
	}
	if b.scaleSet != "" {
		vm.Properties.VirtualMachineScaleSet = &armcompute.SubResource{ID: &b.scaleSet}
	}
	return vm
}

// deleteOption is nil on Stack Hub, which deletes nothing with a machine.
func (d *Driver) deleteOption(option armcompute.DiskDeleteOptionTypes) *armcompute.DiskDeleteOptionTypes {
	if d.stackHub {
		return nil
	}
	return &option
}

func managedDisk(id, encryptionSet string) *armcompute.ManagedDiskParameters {
	disk := &armcompute.ManagedDiskParameters{ID: optional(id)}
	if encryptionSet != "" {
		disk.DiskEncryptionSet = &armcompute.DiskEncryptionSetParameters{ID: &encryptionSet}
	}
	return disk
}

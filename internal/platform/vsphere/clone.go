package vsphere

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/vmware/govmomi/vim25/methods"
	"github.com/vmware/govmomi/vim25/types"

	"github.com/berth/terraform-provider-berth/internal/platform"
)

// blueprint is all that a new server needs, resolved and checked.
type blueprint struct {
	site
	// comparison holds what turns the image into the server.
	*comparison
}

func (d *Driver) image(ctx context.Context, name string) (*virtualMachine, error) {
	return d.images.get(ctx, name, func() (*virtualMachine, error) {
		vm, err := d.lookupVM(ctx, name, "template")
		if platform.Is(err, platform.NotFound) || platform.Is(err, platform.Invalid) {
			failure := platform.AsError(err).At(platform.AttrImage)
			failure.Kind = platform.Invalid
			return nil, failure
		}
		if err != nil {
			return nil, err
		}
		return vm, vm.readable()
	})
}

func (d *Driver) blueprint(ctx context.Context, spec platform.ServerSpec) (*blueprint, error) {
	if err := checkName(spec.Name); err != nil {
		return nil, err
	}
	s, err := resolving(ctx, d, func(inv *inventory) (site, error) { return inv.completeSite(serverOptions(spec).Placement) })
	if err != nil {
		return nil, err
	}
	source, err := d.image(ctx, spec.Image)
	if err != nil {
		return nil, err
	}
	image, err := d.server(ctx, source)
	if err != nil {
		return nil, err
	}
	spec.Newborn = true
	b := &blueprint{s, d.newComparison(image, spec)}
	b.cloning = true
	if err := b.compareConfig(ctx); err != nil {
		return nil, err
	}
	for _, f := range b.fixes {
		if f.Needs == platform.Impossible {
			return nil, f.Err()
		}
	}
	return b, nil
}

// PreviewServer implements platform.Driver.
func (d *Driver) PreviewServer(ctx context.Context, spec platform.ServerSpec) (platform.ServerPreview, error) {
	b, err := d.blueprint(ctx, spec)
	if err != nil {
		return platform.ServerPreview{}, err
	}
	return platform.ServerPreview{Place: b.folder.ref.String(), ImageID: b.have.Ref.ID, Slots: b.have.Slots, Disks: b.have.Disks}, nil
}

// FindServer implements platform.Driver.
func (d *Driver) FindServer(ctx context.Context, spec platform.ServerSpec) (*platform.Server, error) {
	b, err := d.blueprint(ctx, spec)
	if err != nil {
		return nil, err
	}
	current, err := d.session.login(ctx)
	if err != nil {
		return nil, err
	}
	// Another account's clone is no reason to wait: a folder refuses a second machine of one name.
	err = d.checkStrays(ctx, b.vm.Self, func(info *types.TaskInfo) bool {
		reason, byUser := info.Reason.(*types.TaskReasonUser)
		return taskIs(info, "clone") && (!byUser || strings.EqualFold(reason.UserName, current.user))
	})
	if err != nil {
		return nil, err
	}
	refs, err := d.vmsNamed(ctx, []*entity{b.folder}, spec.Name)
	if err != nil {
		return nil, err
	}
	vms, err := d.readAll(ctx, refs)
	if err != nil || len(vms) == 0 {
		return nil, err
	}
	if vms[0].Config == nil && vms[0].Runtime.ConnectionState == types.VirtualMachineConnectionStateConnected {
		return nil, platform.Errorf(platform.Busy, "a virtual machine named %q is being created", spec.Name)
	}
	return d.server(ctx, vms[0])
}

// CreateServer puts all it can into the clone.
func (d *Driver) CreateServer(ctx context.Context, birth platform.ServerBirth) (*platform.Server, error) {
	b, err := d.blueprint(ctx, birth.Spec)
	if err != nil {
		return nil, err
	}
	datastore, err := roomiest(b.storage, b.reaches)
	if err != nil {
		return nil, err
	}
	b.setExtra(attrFirstBoot, b.birthEntries(birth))
	config := b.configSpec()
	if description := birth.Spec.Metadata.Description; description != nil {
		config.Annotation = *description
	}
	if b.vm.Config.VAppConfig != nil && len(birth.Spec.UserData.Content) > 0 {
		// cloud-init would prefer the OVF environment to guestinfo.
		config.VAppConfigRemoved = new(true)
	}
	spec := types.VirtualMachineCloneSpec{Config: &config, Location: types.VirtualMachineRelocateSpec{Pool: &b.pool.ref, Datastore: &datastore.ref}}
	if b.host != nil {
		spec.Location.Host = &b.host.ref
	}
	result, err := taskResult(ctx, d, methods.CloneVM_Task, &types.CloneVM_Task{This: b.vm.Self, Folder: b.folder.ref, Name: escapeName(birth.Spec.Name), Spec: spec})
	d.strays.suspect(b.vm.Self, err)
	if err != nil {
		return nil, err
	}
	ref, _ := result.(moRef)
	vm, err := d.vms.get(ctx, ref)
	if err == nil && vm == nil {
		err = platform.Errorf(platform.WrongState, "the new virtual machine was deleted at once")
	}
	if err != nil {
		return nil, err
	}
	return d.server(ctx, vm)
}

// birthEntries is the extraConfig of a new machine. It blanks what an image
// would hand down from the server that it once was.
func (b *blueprint) birthEntries(birth platform.ServerBirth) entries {
	wanted := entries{}
	var inborn []string
	for _, disk := range b.have.Disks {
		inborn = append(inborn, disk.Address)
	}
	for _, part := range []entries{
		markEntries(birth.Marks), {keyInborn: strings.Join(inborn, ",")}, labelEntries(birth.Spec.Metadata),
		userDataEntries(birth.Spec.UserData.Content), firstBootEntries(birth.Spec, birth.Marks.Token, nil),
	} {
		maps.Copy(wanted, part)
	}
	inherited := []string{keyPrefix, keyMetadata}
	if len(birth.Spec.UserData.Content) > 0 || b.have.Marks.Fingerprint != "" {
		inherited = append(inherited, keyUserData, keyIgnition)
	}
	for key := range b.vm.extra {
		if wanted.get(key) == "" && slices.ContainsFunc(inherited, func(prefix string) bool { return strings.HasPrefix(strings.ToLower(key), prefix) }) {
			wanted[key] = ""
		}
	}
	return wanted
}

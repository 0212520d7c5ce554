package stackit

import (
	"context"
	"slices"
	"strings"

	"github.com/berth/terraform-provider-berth/internal/platform"
	"github.com/berth/terraform-provider-berth/internal/platform/driverkit"
)

// listed is a server or a volume in a list.
type listed struct {
	entry
	Status state
	Labels driverkit.Tags
}

// named lists all that have a name, since STACKIT lets names repeat. Berth's
// own come first: only one of those could be a caller's own.
func (d *Driver) named(ctx context.Context, collection, name string) ([]listed, error) {
	all, err := list[listed](ctx, d, collection)
	all = keep(all, func(l listed) bool { return l.Name == name && l.Status != stateDeleted })
	own := func(l listed) bool { return l.Labels.Get(driverkit.KeyFingerprint) != "" }
	return slices.Concat(keep(all, own), keep(all, func(l listed) bool { return !own(l) })), err
}

type reader[T any] func(context.Context, platform.Ref) (*T, error)

func find[T any](ctx context.Context, d *Driver, collection, name string, read reader[T]) (*T, error) {
	candidates, err := d.named(ctx, collection, name)
	for _, candidate := range candidates {
		if found, err := read(ctx, platform.Ref{ID: candidate.ID}); !platform.Is(err, platform.NotFound) {
			return found, err
		}
	}
	return nil, err
}

// lookup takes an id, or a name that only one has.
func lookup[T any](ctx context.Context, d *Driver, collection, noun, text string, read reader[T]) (*T, error) {
	if found, err := read(ctx, platform.Ref{ID: text}); !platform.Is(err, platform.NotFound) {
		return found, err
	}
	switch candidates, err := d.named(ctx, collection, text); {
	case err != nil:
		return nil, err
	case len(candidates) == 0:
		return nil, platform.Errorf(platform.NotFound, "the project has no %s with the id or name %q", noun, text).Advise("Check it, and the provider's project and region.")
	case len(candidates) > 1:
		return nil, ambiguous(noun, text, candidates)
	default:
		return read(ctx, platform.Ref{ID: candidates[0].ID})
	}
}

// checkNameFree keeps a rename from making a name ambiguous.
func (d *Driver) checkNameFree(ctx context.Context, collection, name string) error {
	taken, err := d.named(ctx, collection, name)
	if len(taken) > 0 {
		return invalid(platform.AttrName, "%q already exists, with the id %s", name, taken[0].ID).
			Advise("Choose another name. If this run renames or deletes that one, apply again.")
	}
	return err
}

// FindServer implements platform.Driver. STACKIT lists a server from the moment that it accepts it.
func (d *Driver) FindServer(ctx context.Context, spec platform.ServerSpec) (*platform.Server, error) {
	return find(ctx, d, serversPath, spec.Name, d.Server)
}

// LookupServer implements platform.Driver.
func (d *Driver) LookupServer(ctx context.Context, text string) (*platform.Server, error) {
	// Some of the vendor's tools put a project or a region before the id.
	return lookup(ctx, d, serversPath, "server", text[strings.LastIndex(text, "/")+1:], d.Server)
}

// FindVolume implements platform.Driver.
func (d *Driver) FindVolume(ctx context.Context, spec platform.VolumeSpec) (*platform.Volume, error) {
	return find(ctx, d, volumesPath, spec.Name, d.exactVolume)
}

// LookupVolume implements platform.Driver.
func (d *Driver) LookupVolume(ctx context.Context, text string) (*platform.Volume, error) {
	return lookup(ctx, d, volumesPath, "volume", text, d.exactVolume)
}

func (d *Driver) exactVolume(ctx context.Context, ref platform.Ref) (*platform.Volume, error) {
	return d.Volume(ctx, ref, platform.Exact)
}

func entries(all []listed) (entries []platform.Entry) {
	for _, each := range all {
		if each.Status != stateDeleted {
			entries = append(entries, platform.Entry{ID: each.ID, Name: each.Name})
		}
	}
	return entries
}

// ListServers implements platform.Driver.
func (d *Driver) ListServers(ctx context.Context) ([]platform.Entry, error) {
	servers, err := list[listed](ctx, d, serversPath)
	return entries(servers), err
}

// ListVolumes implements platform.Driver.
func (d *Driver) ListVolumes(ctx context.Context) ([]platform.Entry, error) {
	volumes, err := list[listed](ctx, d, volumesPath)
	if err != nil {
		return nil, err
	}
	servers, err := list[serverRecord](ctx, d, serversPath)
	return entries(keep(volumes, func(v listed) bool {
		return !slices.ContainsFunc(servers, func(s serverRecord) bool { return s.BootVolume.ID == v.ID })
	})), err
}

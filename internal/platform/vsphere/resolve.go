package vsphere

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/berth/terraform-provider-berth/internal/platform"
)

// category is a sort of thing that users name.
type category struct {
	noun      string
	attribute platform.Attribute
	kinds     []string
}

var (
	datacenters = &category{"datacenter", "", []string{kindDatacenter}}
	folders     = &category{"VM folder", AttrFolder, []string{kindFolder}}
	clusters    = &category{"cluster", AttrCluster, []string{kindCluster, kindStandalone}}
	pools       = &category{"resource pool", AttrResourcePool, []string{kindPool, kindCluster}}
	hosts       = &category{"host", AttrHost, []string{kindHost}}
	datastores  = &category{"datastore", AttrDatastore, []string{kindDatastore, kindPod}}
	networks    = &category{"network", platform.AttrNetworks, []string{kindNetwork, kindPortGroup, kindOpaque}}
)

type lookup struct {
	category *category
	typed    string
}

// errNoMatch is behind every error that says that nothing has a name.
var errNoMatch = errors.New("no match")

func (inv *inventory) vmRoot() *entity {
	if inv.datacenter == nil {
		return nil
	}
	return inv.byRef[property[moRef](inv.datacenter.content, "vmFolder")]
}

// all lists a category within the datacenter.
func (inv *inventory) all(c *category) []*entity {
	scope := inv.datacenter
	if c == folders {
		scope = inv.vmRoot()
	}
	return filter(inv.entities, func(e *entity) bool { return e.is(c.kinds...) && (c == datacenters || e.within(scope)) })
}

func filter[T any](items []T, keep func(T) bool) []T {
	var kept []T
	for _, item := range items {
		if keep(item) {
			kept = append(kept, item)
		}
	}
	return kept
}

// answersTo matches literally: an id, a name, a whole path, or the end of one.
func (e *entity) answersTo(typed string) bool {
	if typed == e.name || typed == e.ref.Value || typed == e.ref.String() {
		return true
	}
	typed = strings.TrimRight(typed, "/")
	return typed != "" && slices.ContainsFunc(e.spellings, func(path string) bool {
		return path == typed || strings.HasSuffix(path, "/"+typed) && !strings.HasPrefix(typed, "/")
	})
}

func (inv *inventory) matches(c *category, typed string) []*entity {
	candidates := inv.all(c)
	if root := inv.vmRoot(); c == folders && root != nil {
		// A folder's path from the root wins over a deeper folder of that name.
		path := strings.TrimRight(root.path+"/"+strings.Trim(typed, "/"), "/")
		if exact := filter(candidates, func(e *entity) bool { return e.path == path }); len(exact) > 0 {
			return exact
		}
	}
	return filter(candidates, func(e *entity) bool { return e.answersTo(typed) })
}

func (inv *inventory) find(c *category, typed string) (*entity, error) {
	if c != datacenters && inv.noDatacenter != nil {
		return nil, inv.noDatacenter
	}
	switch found := inv.matches(c, typed); len(found) {
	case 1:
		return found[0], nil
	case 0:
		err := platform.Errorf(platform.Invalid, "no %s is named %q", c.noun, typed).At(c.attribute).
			Advise("Check the name and the permissions of the account. %s", offer(inv.all(c)))
		err.Err = errNoMatch
		return nil, err
	default:
		return nil, platform.Errorf(platform.Invalid, "%q names more than one %s: %s", typed, c.noun, listPaths(found)).
			At(c.attribute).Advise("Give the path or the id of the one that you mean.")
	}
}

// findOrOnly lets a name be left out if there is one candidate.
func (inv *inventory) findOrOnly(c *category, typed string, candidates []*entity) (*entity, error) {
	switch {
	case typed != "":
		return inv.find(c, typed)
	case c != datacenters && inv.noDatacenter != nil:
		return nil, inv.noDatacenter
	case len(candidates) == 1:
		return candidates[0], nil
	}
	argument := "`" + string(c.attribute) + "`"
	if c == datacenters {
		argument = "the provider's `vsphere.datacenter` or VSPHERE_DATACENTER"
	}
	return nil, platform.Errorf(platform.Invalid, "no %s is given, and there are %d to choose from", c.noun, len(candidates)).
		At(c.attribute).Advise("Set %s to one that the account sees. %s", argument, offer(candidates))
}

// shortName is the briefest spelling that finds the entity again.
func (inv *inventory) shortName(c *category, e *entity) string {
	if e == nil {
		return ""
	}
	spellings := append([]string{e.name}, e.spellings...)
	if c == folders {
		spellings[0] = strings.TrimPrefix(e.path, inv.vmRoot().spell(func(e *entity) string { return e.name })+"/")
	}
	for _, spelling := range spellings {
		if found, _ := inv.cachedFind(c, spelling); found == e {
			return spelling
		}
	}
	return e.ref.Value
}

func (inv *inventory) cachedFind(c *category, typed string) (*entity, error) {
	if found, ok := inv.resolved.Load(lookup{c, typed}); ok {
		e, _ := found.(*entity)
		return e, nil
	}
	e, err := inv.find(c, typed)
	if err == nil {
		inv.resolved.Store(lookup{c, typed}, e)
	}
	return e, err
}

// resolving runs look-ups on the inventory, and on a fresh one if a name is missed.
func resolving[T any](ctx context.Context, d *Driver, resolve func(*inventory) (T, error)) (result T, err error) {
	err = d.inventories.search(ctx, func(inv *inventory) (missed string, err error) {
		if result, err = resolve(inv); errors.Is(err, errNoMatch) {
			missed = platform.AsError(err).Cause
		}
		return missed, err
	})
	return result, err
}

const mostOffered = 12

func offer(candidates []*entity) string {
	if len(candidates) == 0 {
		return "It sees none."
	}
	var names []string
	for _, e := range candidates {
		if name := strconv.Quote(e.name); !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	if more := len(names) - mostOffered; more > 0 {
		names = append(names[:mostOffered], fmt.Sprintf("and %d more", more))
	}
	return "It sees " + strings.Join(names, ", ") + "."
}

func listPaths(found []*entity) string {
	paths := make([]string, len(found))
	for i, e := range found {
		paths[i] = fmt.Sprintf("%s (%s)", e.path, e.ref.Value)
	}
	return strings.Join(paths, ", ")
}

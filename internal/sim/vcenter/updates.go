package vcenter

import (
	"cmp"
	"context"
	"reflect"
	"slices"
	"strconv"
	"time"

	"github.com/vmware/govmomi/vim25/mo"
	"github.com/vmware/govmomi/vim25/types"
)

// collector finds updates by comparing what its filters select with what it last reported.
type collector struct {
	mo.PropertyCollector
	// previous lets a client that lost a reply ask again with its old version.
	current, previous reported
	// wait numbers the one wait that may still return updates; any earlier one is cancelled.
	wait int
}

type reported struct {
	version string
	filters map[ref]knownObjects
}

type knownObjects map[ref][]types.DynamicProperty

type filter struct {
	mo.PropertyFilter
	owner *collector
}

func (w *world) createCollector(r *request, _ *types.CreatePropertyCollector) (ref, *fault) {
	c := &collector{}
	c.Self = w.newSessionRef(r.session, "PropertyCollector")
	r.session.objects[c.Self] = c
	return c.Self, nil
}

func (w *world) destroyCollector(r *request, _ *types.DestroyPropertyCollector) *fault {
	c, f := find[*collector](w, r.session, r.This)
	if f != nil {
		return f
	}
	if c.Self == w.content.PropertyCollector {
		return notSupported()
	}
	for _, filterRef := range c.Filter {
		delete(r.session.objects, filterRef)
	}
	delete(r.session.objects, c.Self)
	w.cancel(c)
	return nil
}

func (w *world) createFilter(r *request, req *types.CreateFilter) (ref, *fault) {
	c, f := find[*collector](w, r.session, r.This)
	if f != nil {
		return ref{}, f
	}
	if _, f := w.collect(r.session, req.Spec, isTrue(req.Spec.ReportMissingObjectsInResults)); f != nil {
		return ref{}, f
	}
	created := &filter{owner: c}
	created.Self, created.Spec = w.newSessionRef(r.session, "PropertyFilter"), req.Spec
	r.session.objects[created.Self] = created
	c.Filter = append(c.Filter, created.Self)
	w.wake()
	return created.Self, nil
}

func (w *world) destroyFilter(r *request, _ *types.DestroyPropertyFilter) *fault {
	destroyed, f := find[*filter](w, r.session, r.This)
	if f != nil {
		return f
	}
	destroyed.owner.Filter = without(destroyed.owner.Filter, destroyed.Self)
	delete(r.session.objects, destroyed.Self)
	return nil
}

func (w *world) cancelWait(r *request, _ *types.CancelWaitForUpdates) *fault {
	c, f := find[*collector](w, r.session, r.This)
	if f == nil {
		w.cancel(c)
	}
	return f
}

func (w *world) cancel(c *collector) {
	c.wait++
	w.wake()
}

func (w *world) waitForUpdates(r *request, req *types.WaitForUpdatesEx) (*types.UpdateSet, *fault) {
	c, f := find[*collector](w, r.session, r.This)
	if f != nil {
		return nil, f
	}
	var base reported
	switch req.Version {
	case "":
	case c.current.version:
		base = c.current
	case c.previous.version:
		base = c.previous
	default:
		return nil, failf(&types.InvalidCollectorVersion{}, "The collector version is out of date.")
	}
	ctx := r.http.Context()
	if req.Options != nil && req.Options.MaxWaitSeconds != nil {
		var stop context.CancelFunc
		ctx, stop = context.WithTimeout(ctx, time.Duration(*req.Options.MaxWaitSeconds)*time.Second)
		defer stop()
	}
	w.cancel(c)
	for wait := c.wait; wait == c.wait; {
		if w.sessions[r.session.Key] == nil {
			return nil, notAuthenticated(r.This)
		}
		updates, known, f := w.updatesSince(r.session, c, base)
		if f != nil {
			return nil, f
		}
		if len(updates) > 0 {
			c.previous, c.current = base, reported{strconv.Itoa(w.next()), known}
			return &types.UpdateSet{Version: c.current.version, FilterSet: updates}, nil
		}
		if !w.await(ctx) {
			return nil, nil
		}
	}
	return nil, failf(&types.RequestCanceled{}, "The task was canceled by a user.")
}

func (w *world) updatesSince(s *session, c *collector, base reported) ([]types.PropertyFilterUpdate, map[ref]knownObjects, *fault) {
	var updates []types.PropertyFilterUpdate
	known := map[ref]knownObjects{}
	for _, filterRef := range c.Filter {
		contents, f := w.collect(s, s.objects[filterRef].(*filter).Spec, true)
		if f != nil {
			return nil, nil, f
		}
		var objects []types.ObjectUpdate
		objects, known[filterRef] = compare(base.filters[filterRef], contents)
		if len(objects) > 0 {
			updates = append(updates, types.PropertyFilterUpdate{Filter: filterRef, ObjectSet: objects})
		}
	}
	return updates, known, nil
}

func compare(before knownObjects, contents []types.ObjectContent) ([]types.ObjectUpdate, knownObjects) {
	var updates, departures []types.ObjectUpdate
	now := make(knownObjects, len(contents))
	for _, content := range contents {
		old, seen := before[content.Obj]
		update := types.ObjectUpdate{Kind: types.ObjectUpdateKindEnter, Obj: content.Obj}
		if seen {
			update.Kind = types.ObjectUpdateKindModify
		}
		for i, p := range content.PropSet {
			if !seen || !reflect.DeepEqual(old[i].Val, p.Val) {
				update.ChangeSet = append(update.ChangeSet, types.PropertyChange{Name: p.Name, Op: types.PropertyChangeOpAssign, Val: p.Val})
			}
		}
		if seen && len(update.ChangeSet) == 0 {
			now[content.Obj] = old
			continue
		}
		now[content.Obj] = deepCopy(content.PropSet)
		updates = append(updates, update)
	}
	for object := range before {
		if _, stays := now[object]; !stays {
			departures = append(departures, types.ObjectUpdate{Kind: types.ObjectUpdateKindLeave, Obj: object})
		}
	}
	slices.SortFunc(departures, func(a, b types.ObjectUpdate) int { return cmp.Compare(a.Obj.Value, b.Obj.Value) })
	return append(updates, departures...), now
}

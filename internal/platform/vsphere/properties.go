package vsphere

import (
	"context"

	"github.com/vmware/govmomi/vim25/methods"
	"github.com/vmware/govmomi/vim25/soap"
	"github.com/vmware/govmomi/vim25/types"
)

// retrieve reads properties, through all pages. Objects that are gone are left out.
func (s *session) retrieve(ctx context.Context, objects []types.ObjectSpec, properties ...types.PropertySpec) ([]types.ObjectContent, error) {
	content, err := s.content(ctx)
	if err != nil {
		return nil, err
	}
	first, err := methods.RetrievePropertiesEx(ctx, s.vim, &types.RetrievePropertiesEx{
		This:    content.PropertyCollector,
		SpecSet: []types.PropertyFilterSpec{{ObjectSet: objects, PropSet: properties, ReportMissingObjectsInResults: new(true)}},
	})
	if err != nil || first.Returnval == nil {
		return nil, err
	}
	found, token := first.Returnval.Objects, first.Returnval.Token
	for token != "" {
		next, err := methods.ContinueRetrievePropertiesEx(ctx, s.vim, &types.ContinueRetrievePropertiesEx{This: content.PropertyCollector, Token: token})
		if isFault(err, &types.InvalidArgument{}) {
			return nil, lostWithLogin("a read in several pages")
		}
		if err != nil {
			return nil, err
		}
		found, token = append(found, next.Returnval.Objects...), next.Returnval.Token
	}
	return found, nil
}

// retrieveAll reads the objects of the given kinds anywhere below a container.
func (s *session) retrieveAll(ctx context.Context, container moRef, kinds []string, properties ...types.PropertySpec) ([]types.ObjectContent, error) {
	current, err := s.login(ctx)
	if err != nil {
		return nil, err
	}
	view, err := methods.CreateContainerView(ctx, s.vim, &types.CreateContainerView{
		This: *current.content.ViewManager, Container: container, Type: kinds, Recursive: true,
	})
	if err != nil {
		return nil, err
	}
	found, err := s.retrieve(ctx, []types.ObjectSpec{through(view.Returnval, "view")}, properties...)
	if s.current.Load() != current {
		// The view may have ended with the old login, and would read as empty.
		return nil, lostWithLogin("a view of the inventory")
	}
	// A view that stays behind ends at logout.
	_, _ = methods.DestroyView(ctx, s.vim, &types.DestroyView{This: view.Returnval})
	return found, err
}

// through selects the objects that a property of start refers to.
func through(start moRef, path string) types.ObjectSpec {
	return types.ObjectSpec{Obj: start, Skip: new(true), SelectSet: []types.BaseSelectionSpec{
		&types.TraversalSpec{Type: start.Type, Path: path},
	}}
}

func propertiesOf(kind string, paths ...string) types.PropertySpec {
	return types.PropertySpec{Type: kind, PathSet: paths}
}

// property returns the zero value for one that is unset.
func property[T any](object types.ObjectContent, name string) T {
	for _, p := range object.PropSet {
		if value, ok := p.Val.(T); ok && p.Name == name {
			return value
		}
	}
	var unset T
	return unset
}

// withheld returns the reason why vCenter left a property out, if it did.
func (s *session) withheld(object types.ObjectContent) error {
	if len(object.MissingSet) == 0 {
		return nil
	}
	return s.classify(soap.WrapVimFault(object.MissingSet[0].Fault.Fault))
}

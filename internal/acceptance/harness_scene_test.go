package acceptance

import (
	"context"
	"maps"
	"reflect"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/berth/terraform-provider-berth/internal/reconcile"
	"github.com/berth/terraform-provider-berth/internal/sim/vcadmin"
	"github.com/berth/terraform-provider-berth/internal/tools/tfcli"
)

// site is a vCenter and the objects in it that tests may use.
type site struct {
	admin *vcadmin.Admin
	// env is the provider's environment. A test may change it between commands.
	env map[string]string
	// pace applies to the in-process provider only.
	pace reconcile.Pace

	// prefix starts the name of everything that the test makes.
	prefix                string
	image, otherImage     string
	cluster, datastore    string
	network, otherNetwork string
}

// scene is one workspace of one CLI at one site. Its methods end the test when they cannot do their
// job; those that start with "want" only mark it failed.
type scene struct {
	site
	t         *testing.T
	ctx       context.Context
	workspace tfcli.Workspace

	useBinary bool
	plans     int
	// knownState spares a run of the CLI. Every command but a plan clears it.
	knownState tfcli.State
}

// onBothCLIs runs test once for each CLI, in parallel with all other tests.
func onBothCLIs(t *testing.T, test func(t *testing.T, cli string)) {
	t.Parallel()
	for name, path := range suite.clis {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, path)
		})
	}
}

func newScene(t *testing.T, cli string, at site) *scene {
	ctx, cancel := context.WithCancel(suite.ctx)
	t.Cleanup(cancel)
	at.env = maps.Clone(at.env)
	s := &scene{site: at, t: t, ctx: ctx, workspace: tfcli.Workspace{CLI: cli, Dir: t.TempDir()}}
	s.must(s.workspace.UseMirror(suite.mirror))
	return s
}

// step runs a named part of a longer story, and ends the story if the part fails.
func (s *scene) step(name string, play func()) {
	whole := s.t
	passed := whole.Run(name, func(t *testing.T) {
		s.t = t
		play()
	})
	s.t = whole
	if !passed {
		whole.FailNow()
	}
}

func (s *scene) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

// wantEqual takes empty and nil collections as equal.
func wantEqual[T any](s *scene, what string, got, want T) {
	s.t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty(), cmp.Exporter(func(reflect.Type) bool { return true })); diff != "" {
		s.t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

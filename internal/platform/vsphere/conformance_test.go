package vsphere_test

import (
	"testing"
	"time"

	"github.com/berth/terraform-provider-berth/internal/platform/platformtest"
	"github.com/berth/terraform-provider-berth/internal/platform/platformtest/vcentertest"
	"github.com/berth/terraform-provider-berth/internal/sim/vcenter"
)

func TestConformance(t *testing.T) {
	for name, options := range map[string]vcenter.Options{
		"instant": {},
		"slow":    {TaskDuration: 5 * time.Millisecond, GuestBoot: 5 * time.Millisecond, GuestShutdown: 5 * time.Millisecond, CatalogLag: time.Hour},
	} {
		t.Run(name, func(t *testing.T) {
			platformtest.Run(t, func(t *testing.T) platformtest.Harness { return vcentertest.New(t, options) })
		})
	}
}

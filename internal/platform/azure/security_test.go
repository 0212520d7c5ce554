package azure_test

import (
	"strings"
	"testing"

	"github.com/berth/terraform-provider-berth/internal/platform"
	"github.com/berth/terraform-provider-berth/internal/platform/azure"
	"github.com/berth/terraform-provider-berth/internal/platform/platformtest/cloudtest"
	"github.com/berth/terraform-provider-berth/internal/sim/arm"
)

func TestTrustedLaunchIsForImagesThatNeedIt(t *testing.T) {
	r := newRig(t, arm.Options{})
	for text, needed := range map[string]bool{arm.TrustedLaunchImageID: true, arm.TrustedLaunchImageID + "/versions/1.9.0": true, arm.GalleryImageID: false} {
		r.watch()
		ref := r.create(r.goal(image(text)))
		cloudtest.WantEqual(t, "Trusted Launch for "+text, r.vm().TrustedLaunch, needed)
		r.WantCalls(putVM, 1)
		cloudtest.WantEqual(t, "a security profile was sent", strings.Contains(r.Called(putVM)[0].Body, "securityProfile"), needed)
		r.destroy(ref)
	}
}

func TestAnUnreadableImageGetsTrustedLaunchWhenAzureAsks(t *testing.T) {
	r := newRig(t, arm.Options{})
	r.Always("GET galleries image", arm.Denied())
	r.create(r.goal(image(arm.TrustedLaunchImageID), func(s *platform.ServerSpec, _ *azure.ServerOptions) { s.BootDiskGiB = 10 }))
	cloudtest.WantEqual(t, "Trusted Launch", r.vm().TrustedLaunch, true)
}

func TestTrustedLaunchNeedsATypeThatHasIt(t *testing.T) {
	r := newRig(t, arm.Options{})
	trusted := image(arm.TrustedLaunchImageID)
	cloudtest.WantBlame(t, r.preview(trusted, machineType(arm.SizeM8ms)), azure.AttrMachineType, "Trusted Launch")
	ref := r.create(r.goal(trusted))
	cloudtest.WantBlame(t, refusal(r.plan(ref, r.goal(machineType(arm.SizeM8ms)))), azure.AttrMachineType, "Trusted Launch")
	r.update(ref, r.goal(machineType(arm.SizeD8sV5)))
}

func TestAConfidentialImageMakesNoServer(t *testing.T) {
	r := newRig(t, arm.Options{})
	cloudtest.WantBlame(t, r.preview(image(arm.ConfidentialImageID)), platform.AttrImage, "confidential")
}

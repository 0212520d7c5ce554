package azure_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/berth/terraform-provider-berth/internal/platform"
	"github.com/berth/terraform-provider-berth/internal/platform/azure"
	"github.com/berth/terraform-provider-berth/internal/platform/platformtest/cloudtest"
	"github.com/berth/terraform-provider-berth/internal/sim/arm"
)

func noLogin(_ *platform.ServerSpec, o *azure.ServerOptions) { o.SSHKeys = nil }

func TestEveryKindOfImageBoots(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		edits     []serverEdit
		version   string
		dataDisks int
	}{
		"marketplace, latest": {[]serverEdit{image(arm.UbuntuImage)}, "24.04.202611050", 0},
		"marketplace, pinned": {[]serverEdit{image("Canonical:ubuntu-24_04-lts:server:24.04.202609120")}, "24.04.202609120", 0},
		"with a plan":         {[]serverEdit{image(arm.PlanImage)}, "4230.2.4", 0},
		"own, by name":        {[]serverEdit{image("with-data")}, "", 1},
		"gallery, latest":     {[]serverEdit{image(arm.GalleryImageID)}, "1.10.0", 0},
		"gallery, pinned":     {[]serverEdit{image(arm.GalleryImageID + "/versions/2.0.0")}, "2.0.0", 0},
		"gallery, with data":  {[]serverEdit{image(arm.GalleryDataImageID)}, "1.10.0", 1},
		"specialized":         {[]serverEdit{image(arm.SpecializedImageID), noLogin}, "1.10.0", 0},
		"shared gallery":      {[]serverEdit{image(arm.SharedImageID)}, "1.10.0", 0},
		"community gallery":   {[]serverEdit{image(arm.CommunityImageID + "/Versions/1.9.0")}, "1.9.0", 0},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, arm.Options{})
			ref := r.create(r.goal(c.edits...))
			cloudtest.WantEqual(t, "the power", r.vm().Power, arm.PowerRunning)
			cloudtest.WantEqual(t, "the version", r.vm().ImageVersion, c.version)
			cloudtest.WantEqual(t, "the data disks", len(r.vm().DataDisks), c.dataDisks)
			r.destroy(ref)
			r.wantLeft()
		})
	}
}

func (r *rig) imageID(text string) string {
	r.t.Helper()
	r.nextRun()
	preview, err := r.engine.PreviewServer(r.ctx(), r.goal(image(text)).Spec)
	r.Must(err)
	return preview.ImageID
}

func TestWhatHappensToAnImageIsNoDifference(t *testing.T) {
	t.Parallel()
	for name, text := range map[string]string{"marketplace": arm.UbuntuImage, "gallery": arm.GalleryImageID} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, arm.Options{})
			goal := r.goal(image(text))
			ref := r.create(goal)
			r.Must(r.Sim.PublishImageVersion(text, "99.0.0"))
			cloudtest.WantEqual(t, "the image's id", r.imageID(text), r.read(ref).Marks.ImageID)
			r.Must(r.Sim.DeleteImage(text))
			r.wantSettled(ref, goal)
		})
	}
}

func TestSpellingsOfOneImageHaveOneID(t *testing.T) {
	r := newRig(t, arm.Options{})
	seen := map[string]string{}
	for plain, others := range map[string][]string{
		arm.UbuntuImage:     {strings.ToUpper(arm.UbuntuImage), strings.TrimSuffix(arm.UbuntuImage, ":latest"), " " + arm.UbuntuImage + "\n"},
		arm.NextUbuntuImage: nil,
		arm.ManagedImageID:  {"WITH-DATA", strings.ToLower(arm.ManagedImageID) + "/"},
		arm.GalleryImageID:  {arm.GalleryImageID + "/versions/latest", strings.ToUpper(arm.GalleryImageID)},
	} {
		id := r.imageID(plain)
		cloudtest.WantEqual(t, "another image with the id of "+plain, seen[id], "")
		seen[id] = plain
		for _, other := range others {
			cloudtest.WantEqual(t, "the id of "+other, r.imageID(other), id)
		}
	}
}

func TestListedVolumesGoAroundTheImagesDisks(t *testing.T) {
	r := newRig(t, arm.Options{})
	ids := r.disks("a", "b")
	goal := r.goal(image(arm.GalleryDataImageID))
	goal.Volumes = append(goal.Volumes, onLUN(ids[0], 1))
	_, err := r.engine.CreateServer(r.ctx(), goal)
	cloudtest.WantError(t, err, "LUN 1 is held by a data disk of the image")

	ref := r.create(listing(goal, ids...))
	r.wantDisks("0:a", "1:"+r.vm().DataDisks[1].Name, "2:b")
	r.destroy(ref)
	r.wantLeft("a", "b")
}

func TestAnImageNeedNotBeReadable(t *testing.T) {
	r := newRig(t, arm.Options{})
	r.Always("GET galleries image", arm.Denied())
	r.create(r.goal(image(arm.GalleryImageID)))
	cloudtest.WantEqual(t, "the version", r.vm().ImageVersion, "1.10.0")
}

func TestADefinitionCountsThoughItsVersionsAreUnreadable(t *testing.T) {
	r := newRig(t, arm.Options{})
	r.Always("GET galleries version list", arm.Denied())
	r.create(r.goal(image(arm.SpecializedImageID), noLogin))
	cloudtest.WantEqual(t, "the power", r.vm().Power, arm.PowerRunning)
}

func TestAnyNotFoundIsAMissingImage(t *testing.T) {
	r := newRig(t, arm.Options{})
	for method, text := range map[string]string{
		"GET vmimage list": arm.UbuntuImage, "GET images": arm.ManagedImageID, "GET galleries version list": arm.GalleryImageID,
		"GET sharedGalleries image": arm.SharedImageID, "GET communityGalleries image": arm.CommunityImageID,
	} {
		r.Always(method, arm.FailCall(http.StatusNotFound, "CodeOfItsOwn", "It is not here."))
		_, err := r.engine.PreviewServer(r.ctx(), r.goal(image(text)).Spec)
		cloudtest.WantBlame(t, err, platform.AttrImage, "there is no image")
		_, err = r.engine.PreviewVolume(r.ctx(), platform.VolumeSpec{Name: volumeName, Source: platform.Source{Kind: platform.SourceImage, Value: text}})
		cloudtest.WantBlame(t, err, platform.AttrSource, "there is no image")
	}
}

func TestAMissingGroupOrSubscriptionIsNotAMissingImage(t *testing.T) {
	r := newRig(t, arm.Options{})
	preview := func(text string) error { return r.preview(image(text)) }
	cloudtest.WantBlame(t, preview(strings.Replace(arm.GalleryImageID, "/"+arm.Group+"/", "/none/", 1)), platform.AttrImage, `there is no resource group "none"`)
	cloudtest.WantBlame(t, preview(strings.Replace(arm.ManagedImageID, arm.SubscriptionID, arm.ClientID, 1)), platform.AttrImage, "no subscription "+arm.ClientID)
	r.Config.ResourceGroup = "none"
	cloudtest.WantError(t, preview("with-data"), `there is no resource group "none"`, "azure.resource_group")
	r.Config.SubscriptionID = arm.ClientID
	cloudtest.WantError(t, preview(arm.UbuntuImage), "SubscriptionNotFound", "the credentials")
}

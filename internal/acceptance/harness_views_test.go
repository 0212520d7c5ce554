package acceptance

import (
	"errors"
	"slices"
	"strconv"
	"strings"
)

// The methods in this file ask the platform, not Terraform, and take names without the prefix.

// name is what the platform calls one of the test's objects.
func (s *scene) name(short string) string { return s.prefix + short }

func (s *scene) server(name string) serverView {
	s.t.Helper()
	view, err := s.operator.server(s.ctx, s.name(name))
	s.must(err)
	volumes := map[string]diskView{}
	for name, disk := range view.Volumes {
		volumes[strings.TrimPrefix(name, s.prefix)] = disk
	}
	view.Volumes = volumes
	return view
}

func (s *scene) volume(name string) volumeView {
	s.t.Helper()
	view, err := s.operator.volume(s.ctx, s.name(name))
	s.must(err)
	return view
}

func (s *scene) userData(server string) string {
	s.t.Helper()
	content, err := s.operator.userData(s.ctx, s.name(server))
	s.must(err)
	return content
}

// wantOnPlatform checks that the test has these servers and volumes, and no others.
func (s *scene) wantOnPlatform(names ...string) {
	s.t.Helper()
	servers, volumes, err := s.operator.names(s.ctx)
	s.must(err)
	var found []string
	for _, name := range slices.Concat(servers, volumes) {
		if short, ours := strings.CutPrefix(name, s.prefix); ours {
			found = append(found, short)
		}
	}
	slices.Sort(found)
	wantEqual(s, "servers and volumes on the platform", found, slices.Sorted(slices.Values(names)))
}

// luns maps the names of volumes to LUNs.
type luns map[string]int

func (s *scene) luns(server string) luns {
	s.t.Helper()
	found := luns{}
	for name, disk := range s.server(server).Volumes {
		found[name] = disk.LUN
	}
	return found
}

// wantVolumes checks that the server holds these volumes and no others, on these LUNs if it has any.
func (s *scene) wantVolumes(server string, want luns) {
	s.t.Helper()
	here := luns{}
	for name, lun := range want {
		if here[name] = lun; !s.hasLUNs() {
			here[name] = noLUN
		}
	}
	wantEqual(s, "volumes of "+server, s.luns(server), here)
}

// lunText and addressOf give a LUN and its address as state has them: null where there are no LUNs.
func (s *scene) lunText(lun int) string {
	if !s.hasLUNs() {
		return ""
	}
	return strconv.Itoa(lun)
}

func (s *scene) addressOf(lun int) string {
	if !s.hasLUNs() {
		return ""
	}
	return s.address(lun)
}

// boot changes whenever the server is started again.
func (s *scene) boot(server string) string {
	s.t.Helper()
	marker, err := s.operator.boot(s.ctx, s.name(server))
	s.must(err)
	return marker
}

// withoutRestart checks that the server runs throughout act.
func (s *scene) withoutRestart(server string, act func()) {
	s.t.Helper()
	booted := s.boot(server)
	act()
	wantEqual(s, "boot of "+server, s.boot(server), booted)
}

// addForeignVolume attaches a volume that Terraform does not know, as a CSI driver would.
func (s *scene) addForeignVolume(name, server string, lun int) {
	s.t.Helper()
	s.must(s.operator.createVolume(s.ctx, s.name(name)))
	s.must(s.operator.attach(s.ctx, s.name(server), s.name(name), lun))
}

func (s *scene) moveByHand(server, volume string, lun int) error {
	return errors.Join(s.operator.detach(s.ctx, s.name(server), s.name(volume)), s.operator.attach(s.ctx, s.name(server), s.name(volume), lun))
}

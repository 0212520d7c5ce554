package acceptance

import (
	"strings"
	"testing"
)

const createFirst = `lifecycle { create_before_destroy = true }`

// entry is an element of a server's list, with further arguments.
func entry(volume string, arguments ...string) string {
	return "{ " + strings.Join(append([]string{"volume_id = berth_volume." + volume + ".id"}, arguments...), ", ") + " }"
}

func list(entries ...string) string { return "volumes = [" + strings.Join(entries, ", ") + "]" }

// applyWith is apply with flags for the apply itself.
func (s *scene) applyWith(flags []string, blocks ...string) {
	s.t.Helper()
	s.configure(blocks...)
	s.plan().tryApply(flags...).succeeded()
	s.wantEmptyPlan()
}

// Each rearrangement takes one apply, in whatever order the CLI runs its parts.
func TestRearrangingAttachments(t *testing.T) {
	for name, way := range map[string]struct{ flags, arguments []string }{
		"by default":            {},
		"one at a time":         {flags: []string{"-parallelism=1"}},
		"create before destroy": {arguments: []string{createFirst, `take_over = true`}},
		"both":                  {[]string{"-parallelism=1"}, []string{createFirst, `take_over = true`}},
	} {
		t.Run(name, func(t *testing.T) {
			anywhere(t, func(s *scene) {
				base := server("one") + server("two") + volume("a") + volume("b") + volume("c")
				attach := func(address, volume, server, lun string) string {
					return attachment(address, server, append([]string{`volume_id = berth_volume.` + volume + `.id`, "lun = " + lun}, way.arguments...)...)
				}
				s.configure(base, attach("a", "a", "one", "0"), attach("b", "b", "one", "1"), attach("c", "c", "one", "2"))
				s.tryApply().succeeded()

				s.applyWith(way.flags, base, attach("a", "a", "one", "1"), attach("b", "b", "one", "0"), attach("c", "c", "two", "2"))
				s.wantSlots("one", slots{"a": "scsi1:1", "b": "scsi1:0"})
				s.wantSlots("two", slots{"c": "scsi1:2"})

				s.applyWith(way.flags, base, attach("x", "a", "one", "1"), attach("y", "b", "one", "0"), attach("z", "c", "two", "2"))
				s.wantSlots("one", slots{"a": "scsi1:1", "b": "scsi1:0"})
				s.wantSlots("two", slots{"c": "scsi1:2"})
			})
		})
	}
}

func TestRearrangingLists(t *testing.T) {
	for name, way := range map[string]struct{ flags, entry, resource []string }{
		"by default":                           {},
		"one at a time, create before destroy": {[]string{"-parallelism=1"}, []string{`take_over = true`}, []string{createFirst}},
	} {
		t.Run(name, func(t *testing.T) {
			anywhere(t, func(s *scene) {
				listed := func(volume string, arguments ...string) string {
					return entry(volume, append(arguments, way.entry...)...)
				}
				servers := func(one, two string) string {
					return server("one", append([]string{one}, way.resource...)...) + server("two", append([]string{two}, way.resource...)...)
				}
				volumes := volume("a") + volume("b") + volume("c") + volume("d")
				s.configure(volumes, volume("gone"), servers(list(listed("a"), listed("b"), listed("gone"), listed("c")), list(listed("d"))))
				s.tryApply().succeeded()

				// Two volumes swap LUNs, two swap servers, and one is destroyed.
				s.withoutRestart("one", func() {
					s.applyWith(way.flags, volumes, servers(list(listed("a", "lun = 1"), listed("b", "lun = 0"), listed("d", "lun = 3")), list(listed("c", "lun = 5"))))
				})
				s.wantSlots("one", slots{"a": "scsi1:1", "b": "scsi1:0", "d": "scsi1:3"})
				s.wantSlots("two", slots{"c": "scsi1:5"})
				s.wantOnPlatform("one", "two", "a", "b", "c", "d")
			})
		})
	}
}

func TestRebuildingAServerBeforeDestroyingIt(t *testing.T) {
	anywhere(t, func(s *scene) {
		config := func(name, image string) []string {
			return []string{
				volume("data"), volume("extra"), attachment("extra", "db", createFirst, `take_over = true`),
				server("db", named(name), "image = "+image, list(entry("data", `take_over = true`)), createFirst),
			}
		}
		s.apply(config("blue", "local.image")...)
		s.apply(config("green", "local.other_image")...)
		s.wantOnPlatform("green", "data", "extra")
		s.wantSlots("green", slots{"data": "scsi1:0", "extra": "scsi1:1"})
	})
}

func TestAVolumeChangesHandsBetweenListAndAttachment(t *testing.T) {
	anywhere(t, func(s *scene) {
		s.apply(volume("data"), server("db"), attachment("data", "db"))
		s.apply(volume("data"), server("db", listing("data")))
		s.wantSlots("db", slots{"data": "scsi1:0"})
		s.apply(volume("data"), server("db"), attachment("data", "db"))
		s.wantSlots("db", slots{"data": "scsi1:0"})
		s.destroy()
	})
}

func TestARebuildWarnsOfAnotherLUN(t *testing.T) {
	anywhere(t, func(s *scene) {
		volumes := volume("a") + volume("b")
		s.apply(volumes, server("db", listing("a", "b")))
		s.apply(volumes, server("db", listing("b"))).wantNoWarnings()
		s.wantSlots("db", slots{"b": "scsi1:1"})

		s.configure(volumes, server("db", listing("b"), `image = local.other_image`))
		s.plan().wantWarning("on LUN 1", "will be on LUN 0", "`lun = 1`")
		s.configure(volumes, server("db", list(entry("b", "lun = 1")), `image = local.other_image`))
		s.plan().wantChanges(changes{"berth_server.db": replace}).wantNoWarnings()
	})
}

package acceptance

import "testing"

func TestAttachmentLifeCycle(t *testing.T) {
	const address = "berth_volume_attachment.data"
	anywhere(t, func(s *scene) {
		rest := server("db") + server("web") + volume("data") + volume("wal") + attachment("wal", "db", `lun = 7`)
		s.apply(rest, attachment("data", "db"))
		s.wantSlots("db", slots{"data": "scsi1:0", "wal": "scsi1:8"})
		s.wantState(address, attributes{"lun": "0", "address": "scsi1:0", "detach_mode": "live"})
		data, booted := s.disk("data"), s.bootTime("db")

		s.step("update in place", func() {
			s.apply(rest, attachment("data", "db", `lun = 0`, `timeouts = { delete = "1h" }`, `detach_mode = "restart"`)).
				wantChanges(changes{address: update})
			s.apply(rest, attachment("data", "db")).wantChanges(changes{address: update})
			s.wantSlots("db", slots{"data": "scsi1:0", "wal": "scsi1:8"})
		})
		s.step("another LUN, on a new controller", func() {
			s.apply(rest, attachment("data", "db", `lun = 15`)).wantChanges(changes{address: replace})
			s.wantSlots("db", slots{"data": "scsi2:0", "wal": "scsi1:8"})
			s.wantState(address, attributes{"lun": "15", "address": "scsi2:0", "device_path": devicePath(s.vm("db"), "scsi2:0")})
		})
		s.step("another server", func() {
			s.apply(rest, attachment("data", "web")).wantChanges(changes{address: replace})
			s.wantSlots("db", slots{"wal": "scsi1:8"})
			s.wantSlots("web", slots{"data": "scsi1:0"})
		})
		s.step("delete", func() {
			s.apply(rest).wantChanges(changes{address: destroy})
			s.wantSlots("web", nil)
			wantEqual(s, "the volume's id", s.disk("data").ID, data.ID)
		})
		wantEqual(s, "boot time", s.bootTime("db"), booted)
	})
}

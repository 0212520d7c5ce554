package acceptance

import "testing"

func TestLessMemoryRestartsOnlyIfAllowed(t *testing.T) {
	onVCenter(t, func(s vsphereScene) {
		s.apply(server("db", `cpus = 2`, `memory_mib = 2048`))
		created := s.vm("db")

		s.configure(server("db", `cpus = 2`, `memory_mib = 1024`))
		s.tryPlan().wantErrorAt("memory_mib", "memory_mib", "allow_restart")

		s.configure(server("db", `cpus = 4`, `memory_mib = 1024`, `allow_restart = true`))
		s.plan().wantChanges(changes{"berth_server.db": update}).wantWarning("restart", "memory_mib").tryApply().succeeded()
		s.wantEmptyPlan()
		vm := s.vm("db")
		wantEqual(s.scene, "CPUs", vm.CPUs, 4)
		wantEqual(s.scene, "memory", vm.MemoryMiB, 1024)
		wantEqual(s.scene, "instance UUID", vm.InstanceUUID, created.InstanceUUID)
		wantEqual(s.scene, "started again", vm.BootTime.After(created.BootTime), true)
	})
}

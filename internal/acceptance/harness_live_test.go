//go:build live

package acceptance

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/berth/terraform-provider-berth/internal/sim/vcadmin"
)

// liveSite returns the site that the environment names, without an administrator.
func liveSite() (site, error) {
	var missing []string
	need := func(name string) string {
		if os.Getenv(name) == "" {
			missing = append(missing, name)
		}
		return os.Getenv(name)
	}
	at := site{
		env: map[string]string{
			"VSPHERE_SERVER": need("VSPHERE_SERVER"), "VSPHERE_USER": need("VSPHERE_USER"), "VSPHERE_PASSWORD": need("VSPHERE_PASSWORD"),
		},
		prefix: "berth-test-" + strings.ToLower(rand.Text()[:8]) + "-",
		image:  need("BERTH_TEST_TEMPLATE"), otherImage: need("BERTH_TEST_OTHER_TEMPLATE"),
		cluster: need("BERTH_TEST_CLUSTER"), datastore: need("BERTH_TEST_DATASTORE"),
		network: need("BERTH_TEST_NETWORK"), otherNetwork: need("BERTH_TEST_OTHER_NETWORK"),
	}
	for _, variable := range os.Environ() {
		if name, value, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "VSPHERE_") {
			at.env[name] = value
		}
	}
	if len(missing) > 0 {
		return at, fmt.Errorf("set %s; internal/acceptance/doc.go says what they mean", strings.Join(missing, ", "))
	}
	return at, nil
}

func logIn(ctx context.Context) (at site, err error) {
	if at, err = liveSite(); err != nil {
		return at, err
	}
	unverified, _ := strconv.ParseBool(at.env["VSPHERE_ALLOW_UNVERIFIED_SSL"])
	at.admin, err = vcadmin.Connect(ctx, vcadmin.Config{
		Server: at.env["VSPHERE_SERVER"], User: at.env["VSPHERE_USER"], Password: at.env["VSPHERE_PASSWORD"],
		CAFile: at.env["VSPHERE_CA_FILE"], AllowUnverifiedSSL: unverified,
	})
	return at, err
}

// checkSite tries the password once, since a failure in every test would lock the account.
func checkSite() error {
	at, err := logIn(suite.ctx)
	if err != nil {
		return err
	}
	return at.admin.Close(suite.ctx)
}

// anywhere runs a test on the vCenter that the environment names.
func anywhere(t *testing.T, test func(*scene)) {
	onBothCLIs(t, func(t *testing.T, cli string) {
		at, err := logIn(suite.ctx)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() {
			ctx, cancel := context.WithTimeout(context.WithoutCancel(suite.ctx), 15*time.Minute)
			defer cancel()
			if err := errors.Join(at.sweep(ctx), at.admin.Close(ctx)); err != nil {
				t.Errorf("cleaning up; delete the VMs and disks named %s* by hand: %v", at.prefix, err)
			}
		})
		test(newScene(t, cli, at))
	})
}

// sweep deletes what the test left, without relying on the provider under test or on its state.
func (at site) sweep(ctx context.Context) error {
	vms, err := at.admin.VMs(ctx)
	failures := []error{err}
	for _, vm := range vms {
		if strings.HasPrefix(vm.Name, at.prefix) {
			failures = append(failures, at.admin.DestroyVM(ctx, vm.InstanceUUID))
		}
	}
	disks, err := at.admin.Disks(ctx)
	failures = append(failures, err)
	for _, disk := range disks {
		if strings.HasPrefix(disk.Name, at.prefix) {
			failures = append(failures, at.admin.DeleteDisk(ctx, disk.ID))
		}
	}
	return errors.Join(failures...)
}

// Package acceptance tests the provider through Terraform and OpenTofu, and checks the platform's
// state as well as theirs.
//
// A test is a function of a scene: a workspace, a vCenter and an administrator who looks at it.
// Tests started with anywhere run on the stand-in under `make test` and on a real vCenter under
// `make testacc`, which builds with the tag "live". Tests that inject faults or read the stand-in's
// records start with onStandIn, in files built without that tag.
//
// # Against a real vCenter
//
// `make testacc` takes the provider's VSPHERE_* variables, and these, each a plain name that only
// one object has:
//
//	BERTH_TEST_TEMPLATE        a Linux template with VMware Tools and one disk, without CPU hot add
//	BERTH_TEST_OTHER_TEMPLATE  another such template
//	BERTH_TEST_CLUSTER
//	BERTH_TEST_DATASTORE       with room for thin disks of 650 GiB
//	BERTH_TEST_NETWORK         with DHCP
//	BERTH_TEST_OTHER_NETWORK   with DHCP
//
// The administrator's own login trusts VSPHERE_CA_FILE or VSPHERE_ALLOW_UNVERIFIED_SSL, but no
// thumbprint. Each test names its VMs and disks "berth-test-", a random part and a suffix, and
// deletes them when it ends, also after a failure or one Ctrl-C.
package acceptance

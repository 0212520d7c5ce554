package tf

import (
	"github.com/hashicorp/terraform-plugin-framework/attr"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/berth/terraform-provider-berth/internal/platform"
	"github.com/berth/terraform-provider-berth/internal/platform/vsphere"
	"github.com/berth/terraform-provider-berth/internal/tfkit"
)

type serverModel struct {
	tfkit.Record
	Cluster      types.String `tfsdk:"cluster"`
	ResourcePool types.String `tfsdk:"resource_pool"`
	Host         types.String `tfsdk:"host"`
	Datastore    types.String `tfsdk:"datastore"`
	Folder       types.String `tfsdk:"folder"`
}

func name(description string) schema.StringAttribute {
	return schema.StringAttribute{Optional: true, Validators: tfkit.NotBlank(), MarkdownDescription: description}
}

func serverPart() *tfkit.Part[platform.ServerOptions, *platform.Server] {
	return &tfkit.Part[platform.ServerOptions, *platform.Server]{
		Attribute: schema.SingleNestedAttribute{
			Optional: true,
			MarkdownDescription: "Settings on vSphere. A place is given by name, inventory path or managed object id, and may be left out " +
				"if there is one candidate. What is left out is never a difference.",
			Attributes: map[string]schema.Attribute{
				"cluster":       name("A cluster or standalone host. Any of its hosts will do. A change moves the server."),
				"resource_pool": name("Default: the cluster's root pool. A change moves the server."),
				"host":          name("Pins the server to a host, so that a move by DRS is drift. A change moves the server."),
				"datastore":     name("A datastore or datastore cluster for the server's home and its own disks. A change moves those, and no other disk."),
				"folder":        name("An existing VM folder. Default: the datacenter's root. A change moves the server."),
			},
		},
		Options: serverOptions, Refresh: refreshServer, Import: importServer,
	}
}

func serverOptions(config, _ types.Object) platform.ServerOptions {
	m := tfkit.Decode[serverModel](config)
	return vsphere.ServerOptions{Placement: vsphere.Placement{
		Cluster: m.Cluster.ValueString(), ResourcePool: m.ResourcePool.ValueString(), Host: m.Host.ValueString(),
		Datastore: m.Datastore.ValueString(), Folder: m.Folder.ValueString(),
	}}
}

// drift replaces a declared value that differs.
func drift[V attr.Value](differences []platform.Difference, attribute platform.Attribute, declared *V, observed V) {
	if !(*declared).IsNull() && platform.Differs(differences, attribute) {
		*declared = observed
	}
}

func refreshServer(prior types.Object, server *platform.Server, differences []platform.Difference) types.Object {
	if prior.IsNull() || !platform.Differs(differences, "vsphere") {
		return prior
	}
	m, have := tfkit.Decode[serverModel](prior), vsphere.ObservedServer(server)
	drift(differences, vsphere.AttrCluster, &m.Cluster, tfkit.Text(have.Cluster))
	drift(differences, vsphere.AttrResourcePool, &m.ResourcePool, tfkit.Text(have.ResourcePool))
	drift(differences, vsphere.AttrHost, &m.Host, tfkit.Text(have.Host))
	drift(differences, vsphere.AttrFolder, &m.Folder, tfkit.Text(have.Folder))
	if have.Datastore == m.Datastore.ValueString() {
		// The home is in place, but one of the server's own disks is not.
		have.Datastore = ""
	}
	drift(differences, vsphere.AttrDatastore, &m.Datastore, tfkit.Text(have.Datastore))
	return tfkit.Encode(m)
}

func importServer(null types.Object, server *platform.Server) types.Object {
	m, have := tfkit.Decode[serverModel](null), vsphere.ObservedServer(server)
	m.Cluster, m.Datastore = tfkit.Text(have.Cluster), tfkit.Text(have.Datastore)
	return tfkit.Encode(m)
}

package tf

import (
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/berth/terraform-provider-berth/internal/platform"
	"github.com/berth/terraform-provider-berth/internal/platform/vsphere"
	"github.com/berth/terraform-provider-berth/internal/tfkit"
)

type volumeModel struct {
	tfkit.Record
	Datastore types.String `tfsdk:"datastore"`
}

func volumePart() *tfkit.Part[platform.VolumeOptions, *platform.Volume] {
	return &tfkit.Part[platform.VolumeOptions, *platform.Volume]{
		Attribute: schema.SingleNestedAttribute{
			Optional: true, MarkdownDescription: "Settings on vSphere. What is left out is never a difference.",
			Attributes: map[string]schema.Attribute{
				"datastore": name("A datastore or datastore cluster, by name, path or id. Needed if there are several. A change moves the volume, attached or not."),
			},
		},
		Options: volumeOptions, Refresh: refreshVolume, Import: importVolume,
	}
}

func volumeOptions(config, _ types.Object) platform.VolumeOptions {
	return vsphere.VolumeOptions{Datastore: tfkit.Decode[volumeModel](config).Datastore.ValueString()}
}

func refreshVolume(prior types.Object, volume *platform.Volume, differences []platform.Difference) types.Object {
	if prior.IsNull() || !platform.Differs(differences, "vsphere") {
		return prior
	}
	m, have := tfkit.Decode[volumeModel](prior), vsphere.ObservedVolume(volume)
	drift(differences, vsphere.AttrDatastore, &m.Datastore, tfkit.Text(have.Datastore))
	return tfkit.Encode(m)
}

func importVolume(null types.Object, volume *platform.Volume) types.Object {
	m := tfkit.Decode[volumeModel](null)
	m.Datastore = tfkit.Text(vsphere.ObservedVolume(volume).Datastore)
	return tfkit.Encode(m)
}

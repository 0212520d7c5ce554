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
	Datastore     types.String `tfsdk:"datastore"`
	Provisioning  types.String `tfsdk:"provisioning"`
	StoragePolicy types.String `tfsdk:"storage_policy"`
	Tags          types.Set    `tfsdk:"tags"`
}

func volumePart() *tfkit.Part[platform.VolumeOptions, *platform.Volume] {
	return &tfkit.Part[platform.VolumeOptions, *platform.Volume]{
		Attribute: schema.SingleNestedAttribute{
			Optional: true, MarkdownDescription: "Settings on vSphere. What is left out is never a difference.",
			Attributes: map[string]schema.Attribute{
				"datastore": tfkit.Name("A datastore or datastore cluster, by name, path or id. Default: that of the `source`, or the only one. " +
					"A change moves the volume, attached or not."),
				"provisioning": tfkit.Choice("`thin`, `thick` or `eager_zeroed`, for an empty volume or a copy of one. Default: as the policy says, else `thin`. "+
					"A datastore may overrule it, which is no difference. It cannot be changed later.", vsphere.Thin, vsphere.Thick, vsphere.EagerZeroed),
				"storage_policy": tfkit.Name("The name or id of a storage policy. Default: the datastore's, or for a copy its source's. Changed in place, which neither encrypts nor decrypts."),
				"tags":           tagsAttribute(),
			},
		},
		Options: volumeOptions, Refresh: refreshVolume, Import: importVolume,
	}
}

func volumeOptions(config, priorObject types.Object) platform.VolumeOptions {
	m, prior := tfkit.Decode[volumeModel](config), tfkit.Decode[volumeModel](priorObject)
	return vsphere.VolumeOptions{
		Datastore: m.Datastore.ValueString(), StoragePolicy: m.StoragePolicy.ValueString(), Tagging: tagging(m.Tags, prior.Tags),
		Provisioning: vsphere.Provisioning(m.Provisioning.ValueString()),
		Reprovision:  tfkit.IsSet(m.Provisioning) && !m.Provisioning.Equal(prior.Provisioning),
	}
}

func refreshVolume(prior types.Object, volume *platform.Volume, differences []platform.Difference) types.Object {
	if prior.IsNull() || !platform.Differs(differences, "vsphere") {
		return prior
	}
	m := tfkit.Decode[volumeModel](prior)
	tfkit.Drift(differences, vsphere.AttrDatastore, &m.Datastore, tfkit.Text(vsphere.ObservedVolume(volume).Datastore))
	tfkit.Drift(differences, vsphere.AttrStoragePolicy, &m.StoragePolicy, observedPolicy(differences))
	m.Tags = attachedTags(m.Tags, differences)
	return tfkit.Encode(m)
}

func importVolume(null types.Object, volume *platform.Volume) types.Object {
	m := tfkit.Decode[volumeModel](null)
	m.Datastore = tfkit.Text(vsphere.ObservedVolume(volume).Datastore)
	return tfkit.Encode(m)
}

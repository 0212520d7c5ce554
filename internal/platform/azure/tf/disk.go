package tf

import (
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/berth/terraform-provider-berth/internal/platform"
	"github.com/berth/terraform-provider-berth/internal/platform/azure"
	"github.com/berth/terraform-provider-berth/internal/tfkit"
)

type diskModel struct {
	tfkit.Record
	Caching          types.String `tfsdk:"caching"`
	WriteAccelerator types.Bool   `tfsdk:"write_accelerator"`
	ForceDetach      types.Bool   `tfsdk:"force_detach"`
}

var cachingModes = []azure.Caching{azure.NoCaching, azure.ReadOnly, azure.ReadWrite}

func diskPart() *tfkit.Part[platform.DiskOptions, *platform.Disk] {
	return &tfkit.Part[platform.DiskOptions, *platform.Disk]{
		Attribute: schema.SingleNestedAttribute{
			Optional: true, MarkdownDescription: "Settings on Azure.",
			Attributes: map[string]schema.Attribute{
				"caching": tfkit.Term("The host's cache: `None`, `ReadOnly` or `ReadWrite`. Left out, a disk is attached with `None`, and a cache that it has is no difference. "+
					"Changed in place, for which Azure takes the disk from the guest for a moment.", cachingModes...),
				"write_accelerator": tfkit.Switch("For a Premium SSD on an M-series server. Default `false`. A change detaches the volume and attaches it again."),
				"force_detach": tfkit.Switch("Forces the detach of an attachment if the ordinary one fails, which can lose the guest's last writes. " +
					"Default `false`. Changed in place; it counts once it has been applied."),
			},
		},
		Options: func(config, _ types.Object) platform.DiskOptions { return diskOptions(tfkit.Decode[diskModel](config)) },
		Refresh: refreshDisk,
	}
}

func diskOptions(m diskModel) azure.DiskOptions {
	return azure.DiskOptions{
		Caching: tfkit.Spelled(m.Caching.ValueString(), cachingModes...), WriteAccelerator: m.WriteAccelerator.ValueBool(), ForceDetach: m.ForceDetach.ValueBool(),
	}
}

func refreshDisk(prior types.Object, disk *platform.Disk, _ []platform.Difference) types.Object {
	m := tfkit.Decode[diskModel](prior)
	declared := diskOptions(m)
	if declared.Fit(disk.Options) == platform.Fits {
		return prior
	}
	have, _ := disk.Options.(azure.DiskOptions)
	if declared.WriteAccelerator != have.WriteAccelerator {
		m.WriteAccelerator = types.BoolValue(have.WriteAccelerator)
	}
	if declared.Caching != "" && declared.Caching != have.Caching {
		m.Caching = tfkit.Text(have.Caching)
	}
	return tfkit.Encode(m)
}

package volume

import (
	"context"
	"fmt"

	"github.com/hashicorp/terraform-plugin-framework-timeouts/resource/timeouts"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/berth/terraform-provider-berth/internal/platform"
	"github.com/berth/terraform-provider-berth/internal/tfkit"
)

type model struct {
	tfkit.Record
	ID                 types.String   `tfsdk:"id"`
	Name               types.String   `tfsdk:"name"`
	SizeGiB            types.Int64    `tfsdk:"size_gib"`
	Source             types.Object   `tfsdk:"source"`
	Labels             types.Map      `tfsdk:"labels"`
	Description        types.String   `tfsdk:"description"`
	DeletionProtection types.Bool     `tfsdk:"deletion_protection"`
	Timeouts           timeouts.Value `tfsdk:"timeouts"`
	Status             types.String   `tfsdk:"status"`
	SizeBytes          types.Int64    `tfsdk:"size_bytes"`
	DevicePath         types.String   `tfsdk:"device_path"`
}

// onlyRecorded are the arguments whose change writes nothing to the platform.
var onlyRecorded = []string{"source", "deletion_protection", "timeouts"}

func (m model) String() string {
	if m.Name.IsUnknown() {
		return "the volume"
	}
	return fmt.Sprintf("volume %q", m.Name.ValueString())
}

// spec treats unknown values as unset. A zero prior stands for none.
func (m model) spec(client *tfkit.Client, prior model) platform.VolumeSpec {
	return platform.VolumeSpec{
		Name: m.Name.ValueString(), SizeGiB: m.SizeGiB.ValueInt64(), Source: m.source(),
		Metadata: tfkit.Metadata(m.Labels, prior.Labels, m.Description, prior.Description),
		Options:  client.Volume.Options(m.Record, prior.Record),
	}
}

// baseline is what an update counts as changed from. The platform's object of
// an imported volume holds no wishes yet, so the first ones are no change.
func (m model) baseline(memory tfkit.Memory) model {
	if memory.Imported {
		m.Record = tfkit.Record{}
	}
	return m
}

func (m model) source() platform.Source {
	for kind, value := range m.Source.Attributes() {
		if text, ok := value.(types.String); ok && tfkit.IsSet(text) {
			return platform.Source{Kind: platform.SourceKind(kind), Value: text.ValueString()}
		}
	}
	return platform.Source{}
}

// resolve fills in what the plan left unknown.
func (m *model) resolve(volume *platform.Volume) {
	tfkit.Resolve(&m.ID, types.StringValue(volume.Ref.ID))
	tfkit.Resolve(&m.Status, tfkit.Text(volume.Status))
	tfkit.Resolve(&m.SizeBytes, types.Int64Value(volume.SizeBytes))
	tfkit.Resolve(&m.SizeGiB, tfkit.Count(volume.SizeBytes/platform.GiB))
}

// refresh keeps the user's spelling of all that does not differ.
func (m *model) refresh(client *tfkit.Client, volume *platform.Volume, differences []platform.Difference) {
	m.Status, m.SizeBytes = tfkit.Text(volume.Status), types.Int64Value(volume.SizeBytes)
	if platform.Differs(differences, platform.AttrName) {
		m.Name = types.StringValue(volume.Name)
	}
	if platform.Differs(differences, platform.AttrSize) {
		m.SizeGiB = tfkit.Count(volume.SizeBytes / platform.GiB)
	}
	if platform.Differs(differences, platform.AttrDescription) {
		m.Description = tfkit.Text(volume.Description)
	}
	m.Labels = tfkit.RefreshMap(m.Labels, volume.Labels)
	client.Volume.Refresh(&m.Record, volume, differences)
}

// describe fills a blank model for an import. Labels and descriptions of a
// volume that Berth did not make are other people's until they are declared.
func (m *model) describe(ctx context.Context, client *tfkit.Client, volume *platform.Volume) {
	m.ID, m.Name = types.StringValue(volume.Ref.ID), types.StringValue(volume.Name)
	m.SizeGiB, m.DeletionProtection = tfkit.Count(volume.SizeBytes/platform.GiB), types.BoolValue(false)
	if volume.Marks.Fingerprint != "" {
		if m.Description = tfkit.Text(volume.Description); len(volume.Labels) > 0 {
			m.Labels = tfkit.MapValue(volume.Labels)
		}
	}
	m.Status, m.SizeBytes, m.DevicePath = tfkit.Text(volume.Status), types.Int64Value(volume.SizeBytes), tfkit.Text(client.DevicePath(ctx, volume))
	client.Volume.Import(&m.Record, volume)
}

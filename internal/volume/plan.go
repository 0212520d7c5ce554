package volume

import (
	"cmp"
	"context"
	"fmt"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/berth/terraform-provider-berth/internal/platform"
	"github.com/berth/terraform-provider-berth/internal/reconcile"
	"github.com/berth/terraform-provider-berth/internal/tfkit"
)

// ModifyPlan never asks for a replacement.
func (r *Resource) ModifyPlan(ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) {
	diags, objectType := &resp.Diagnostics, req.Plan.Schema.Type()
	config, prior := tfkit.Load[model](ctx, objectType, req.Config.Raw), tfkit.Load[model](ctx, objectType, req.State.Raw)
	memory := tfkit.Recall(ctx, req.Private, diags)
	ctx, end := tfkit.BeginRead(ctx, config.Timeouts, diags)
	defer end()
	switch {
	case req.Plan.Raw.IsNull():
		r.planDelete(ctx, diags, prior, memory, prior.DeletionProtection.ValueBool())
	case req.State.Raw.IsNull():
		if memory.ID != "" { // by -replace
			r.planDelete(ctx, diags, config, memory, memory.Protected)
		}
		r.planCreate(ctx, diags, config)
	default:
		plan := tfkit.Load[model](ctx, objectType, req.Plan.Raw)
		r.planUpdate(ctx, diags, &plan, config, prior, memory)
		tfkit.Store(ctx, plan, &resp.Plan.Raw, diags)
	}
}

func (r *Resource) planCreate(ctx context.Context, diags *diag.Diagnostics, config model) {
	action := "create " + config.String()
	if config.SizeGiB.IsNull() && config.Source.IsNull() {
		tfkit.Fail(diags, action, platform.Errorf(platform.Invalid, "an empty volume needs a size").At(platform.AttrSize).Advise("Set `size_gib`, or give it a `source`."))
		return
	}
	if r.Client == nil || tfkit.Fail(diags, action, r.Client.CheckWritable()) || !tfkit.Known(config.Source, r.Client.Volume.Object(config.Record)) {
		return
	}
	preview, err := r.Client.PreviewVolume(ctx, config.spec(r.Client, model{}))
	if r.Client.FailPlan(diags, action, err); preview.Caution != "" {
		diags.AddWarning("About "+config.String(), preview.Caution)
	}
}

func (r *Resource) planUpdate(ctx context.Context, diags *diag.Diagnostics, plan *model, config, prior model, memory tfkit.Memory) {
	action := "update " + prior.String()
	plan.ID, plan.Status, plan.SizeBytes, plan.DevicePath = prior.ID, prior.Status, prior.SizeBytes, prior.DevicePath
	tfkit.Inherit(&plan.SizeGiB, config.SizeGiB, prior.SizeGiB)
	switch want, real := plan.SizeGiB.ValueInt64(), prior.SizeBytes.ValueInt64(); {
	case plan.SizeGiB.IsUnknown() || want*platform.GiB > real:
		plan.SizeBytes = types.Int64Unknown()
	case want < prior.SizeGiB.ValueInt64() && !memory.Imported:
		tfkit.Fail(diags, action, platform.Errorf(platform.Invalid, "a volume cannot shrink from %d GiB to %d", prior.SizeGiB.ValueInt64(), want).
			At(platform.AttrSize).Advise("Put the size back. To get a smaller volume, make a second one and copy the data; "+
			"to lose the data on purpose, destroy this one first."))
		return
	case !config.SizeGiB.IsNull() && (real > memory.SizeBytes || memory.Imported) && real >= (want+1)*platform.GiB:
		diags.AddAttributeWarning(tfkit.Path(platform.AttrSize), "A volume is larger than configured", fmt.Sprintf(
			"The %s has %d GiB, which Berth did not give it, and `size_gib` is %d. It is left as it is; raise `size_gib` to match.", prior, real/platform.GiB, want))
	}
	if tfkit.Same(*plan, prior, onlyRecorded...) {
		return
	}
	if prior.Status.ValueString() != string(platform.StatusReady) {
		plan.Status = types.StringUnknown()
	}
	if r.Client == nil || tfkit.Fail(diags, action, r.Client.CheckWritable()) {
		return
	}
	volume, differences, err := r.Client.ReadVolume(ctx, memory.Ref(prior.ID.ValueString()), config.spec(r.Client, prior.baseline(memory)))
	if err == nil {
		err = reconcile.CheckVolumeChange(differences)
	}
	if err == nil {
		err = r.Client.CheckHolders(ctx, volume, differences)
	}
	tfkit.Fail(diags, action, err)
}

func (r *Resource) planDelete(ctx context.Context, diags *diag.Diagnostics, m model, memory tfkit.Memory, protected bool) {
	action, id := "delete "+m.String(), cmp.Or(m.ID.ValueString(), memory.ID)
	if protected {
		tfkit.Fail(diags, action, tfkit.Protected())
		return
	}
	if r.Client == nil || tfkit.Fail(diags, action, r.Client.CheckWritable()) {
		return
	}
	var holders []*platform.Server
	volume, _, err := r.Client.ReadVolume(ctx, memory.Ref(id), platform.VolumeSpec{})
	if err == nil && tfkit.Fail(diags, action, r.Client.CheckVolumeDeletable(ctx, volume)) {
		return
	}
	if err == nil {
		holders, err = r.Client.Holders(ctx, volume)
	}
	if !platform.Is(err, platform.NotFound) {
		r.Client.FailPlan(diags, action, err)
	}
	// Any other holder may well let go during the same apply.
	for _, holder := range holders {
		if holder.Marks.Lists(id) && !tfkit.Fail(diags, action, r.Client.CheckDetachable(holder, id)) {
			diags.AddWarning("A volume that a server lists will be deleted", fmt.Sprintf("The server %q lists the %s. Unless that server is destroyed first, "+
				"the volume is detached from it while it runs, and then deleted with its data.", holder.Name, m))
		}
	}
}

package attachment

import (
	"context"
	"fmt"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/berth/terraform-provider-berth/internal/platform"
	"github.com/berth/terraform-provider-berth/internal/tfkit"
)

// ModifyPlan implements resource.ResourceWithModifyPlan.
func (r *Resource) ModifyPlan(ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) {
	diags, objectType := &resp.Diagnostics, req.Plan.Schema.Type()
	prior, memory := tfkit.Load[model](ctx, objectType, req.State.Raw), tfkit.Recall(ctx, req.Private, diags)
	if req.Plan.Raw.IsNull() {
		r.checkServer(ctx, diags, "delete", prior, memory)
		return
	}
	plan, config := tfkit.Load[model](ctx, objectType, req.Plan.Raw), tfkit.Load[model](ctx, objectType, req.Config.Raw)
	if r.Client != nil {
		if err := r.Client.CheckLUN(tfkit.LUN(config.LUN)); err != nil {
			tfkit.Fail(diags, "plan "+plan.String(), err)
			return
		}
	}
	if req.State.Raw.IsNull() {
		r.checkRules(ctx, diags, "create", plan, r.checkServer(ctx, diags, "create", plan, tfkit.Memory{}))
		return
	}
	if resp.RequiresReplace = r.replacements(config, prior); len(resp.RequiresReplace) > 0 {
		r.checkServer(ctx, diags, "replace", prior, memory)
		return
	}

	plan.ID, plan.Status, plan.Address, plan.DevicePath = prior.ID, prior.Status, prior.Address, prior.DevicePath
	tfkit.Inherit(&plan.LUN, config.LUN, prior.LUN)
	if home := memory.Home(prior.VolumeID.ValueString()); config.LUN.IsNull() && home != platform.NoLUN && home != tfkit.LUN(prior.LUN) {
		plan.LUN, plan.Address = tfkit.LUNValue(home), types.StringUnknown()
		if r.Client.PathsFollowLUNs() || prior.DevicePath.IsNull() {
			plan.DevicePath = types.StringUnknown()
		}
		diags.AddAttributeWarning(path.Root("lun"), "A disk goes back to its LUN", fmt.Sprintf(
			"Volume %s was moved to %s outside Terraform. It will be detached and attached again on LUN %d. To leave it where it is, set `lun`.",
			prior.VolumeID.ValueString(), prior.Address.ValueString(), home))
	}
	if r.touchesPlatform(plan, prior) {
		server := r.checkServer(ctx, diags, "update", prior, memory)
		r.checkRules(ctx, diags, "update", plan, server)
		r.warnOfAdjustment(diags, plan, server)
	}
	tfkit.Store(ctx, plan, &resp.Plan.Raw, diags)
}

func (r *Resource) replacements(config, prior model) path.Paths {
	var changed path.Paths
	for name, pair := range map[string][2]types.String{"server_id": {config.ServerID, prior.ServerID}, "volume_id": {config.VolumeID, prior.VolumeID}} {
		if !platform.SameID(pair[0].ValueString(), pair[1].ValueString()) {
			changed.Append(path.Root(name))
		}
	}
	if !config.LUN.IsNull() && !config.LUN.Equal(prior.LUN) {
		changed.Append(path.Root("lun"))
	}
	if r.Client != nil && (!tfkit.Known(r.Client.Disk.Object(config.Record)) || r.fit(config, prior) == platform.NeedsReattaching) {
		changed.Append(r.Client.Disk.Path())
	}
	return changed
}

func (r *Resource) fit(config, prior model) platform.Fit {
	want, have := config.want(r.Client).Options, prior.want(r.Client).Options
	if want == nil {
		return platform.Fits
	}
	return want.Fit(have)
}

func (r *Resource) touchesPlatform(plan, prior model) bool {
	return !plan.LUN.Equal(prior.LUN) || r.Client != nil && r.fit(plan, prior) != platform.Fits
}

// checkServer fails the plan for what would fail the write. It returns the server, if it could read it.
func (r *Resource) checkServer(ctx context.Context, diags *diag.Diagnostics, verb string, m model, memory tfkit.Memory) *platform.Server {
	action := verb + " " + m.String()
	if r.Client == nil || tfkit.Fail(diags, action, r.Client.CheckWritable()) || !tfkit.IsSet(m.ServerID) {
		return nil
	}
	ctx, end := tfkit.BeginRead(ctx, m.Timeouts, diags)
	defer end()
	server, err := r.Client.ReadServer(ctx, memory.Ref(m.ServerID.ValueString()), nil)
	exists := tfkit.IsSet(m.ID)
	switch {
	case platform.Is(err, platform.NotFound) && exists, platform.Is(err, platform.Unreachable):
	case platform.Is(err, platform.NotFound) && r.Client.Capabilities().IDsFollowNames:
		// This run may yet make it.
	case err != nil:
		r.Client.FailPlan(diags, action, err)
	case exists:
		tfkit.Fail(diags, action, r.Client.CheckDetachable(server, m.VolumeID.ValueString()))
	default:
		tfkit.Fail(diags, action, r.Client.CheckServerWritable(server))
	}
	return server
}

func (r *Resource) checkRules(ctx context.Context, diags *diag.Diagnostics, verb string, m model, server *platform.Server) {
	if r.Client == nil || diags.HasError() {
		return
	}
	ctx, end := tfkit.BeginRead(ctx, m.Timeouts, diags)
	defer end()
	var native platform.Native
	if server != nil {
		native = server.Native
	}
	r.Client.FailPlan(diags, verb+" "+m.String(), r.Client.CheckAttachment(ctx, m.want(r.Client), native))
}

func (r *Resource) warnOfAdjustment(diags *diag.Diagnostics, m model, server *platform.Server) {
	if server == nil || server.Power.Off() {
		return
	}
	want := m.want(r.Client)
	if disk := server.Disk(want.VolumeID); disk != nil && want.Options != nil && want.Options.Fit(disk.Options) == platform.NeedsAdjusting {
		diags.AddAttributeWarning(r.Client.Disk.Path(), "A disk will be away for a moment", fmt.Sprintf(
			"To change its options, the platform detaches volume %s from the running server %q and attaches it again. Unmount it first.", want.VolumeID, server.Name))
	}
}

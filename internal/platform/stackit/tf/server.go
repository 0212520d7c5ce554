package tf

import (
	"slices"

	"github.com/hashicorp/terraform-plugin-framework-validators/listvalidator"
	"github.com/hashicorp/terraform-plugin-framework/attr"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/berth/terraform-provider-berth/internal/platform"
	"github.com/berth/terraform-provider-berth/internal/platform/stackit"
	"github.com/berth/terraform-provider-berth/internal/tfkit"
)

type serverModel struct {
	tfkit.Record
	MachineType    types.String `tfsdk:"machine_type"`
	Zone           types.String `tfsdk:"zone"`
	KeyPair        types.String `tfsdk:"keypair_name"`
	SecurityGroups types.List   `tfsdk:"security_groups"`
	BootClass      types.String `tfsdk:"boot_disk_performance_class"`
}

func serverPart() *tfkit.Part[platform.ServerOptions, *platform.Server] {
	const replaces = " A change replaces the server."
	return &tfkit.Part[platform.ServerOptions, *platform.Server]{
		Attribute: schema.SingleNestedAttribute{
			Optional: true, MarkdownDescription: "Settings on STACKIT. What is left out is never a difference.",
			Attributes: map[string]schema.Attribute{
				"machine_type": tfkit.Name("A type such as `g2i.4`. Needed to create. Changed in place, with a restart."),
				"zone":         tfkit.Name("An availability zone such as `eu01-1`. Default: the region's metro zone." + replaces),
				"keypair_name": tfkit.Name("A key pair of the service account. Default: none." + replaces),
				"security_groups": schema.ListAttribute{
					Optional: true, ElementType: types.StringType, Validators: []validator.List{listvalidator.ValueStringsAre(tfkit.NotBlank()...)},
					MarkdownDescription: "The names or ids of all groups of every interface. Default, also for an empty list: the project's. Changed in place.",
				},
				"boot_disk_performance_class": tfkit.Name("A class such as `storage_premium_perf1`. Default: STACKIT's." + replaces),
			},
		},
		Options: serverOptions, Refresh: refreshServer, Import: importServer, Replaces: unknownCreationInputs,
	}
}

func serverOptions(config, _ types.Object) platform.ServerOptions {
	m := tfkit.Decode[serverModel](config)
	options := stackit.ServerOptions{MachineType: m.MachineType.ValueString(), Zone: m.Zone.ValueString(), KeyPair: m.KeyPair.ValueString(), BootClass: m.BootClass.ValueString()}
	if tfkit.Known(m.SecurityGroups) {
		options.SecurityGroups = tfkit.Strings(m.SecurityGroups)
	}
	return options
}

func unknownCreationInputs(config, _ types.Object, _ bool) []platform.Attribute {
	m := tfkit.Decode[serverModel](config)
	return tfkit.Unknown(map[platform.Attribute]attr.Value{stackit.AttrZone: m.Zone, stackit.AttrKeyPair: m.KeyPair, stackit.AttrBootClass: m.BootClass})
}

func refreshServer(prior types.Object, server *platform.Server, differences []platform.Difference) types.Object {
	if prior.IsNull() || !platform.Differs(differences, "stackit") {
		return prior
	}
	m, have := tfkit.Decode[serverModel](prior), stackit.ObservedServer(server)
	if slices.Equal(have.SecurityGroups, tfkit.Strings(m.SecurityGroups)) {
		// Together the interfaces have them all, but one lacks some.
		have.SecurityGroups = nil
	}
	tfkit.Drift(differences, stackit.AttrMachineType, &m.MachineType, tfkit.Text(have.MachineType))
	tfkit.Drift(differences, stackit.AttrZone, &m.Zone, tfkit.Text(have.Zone))
	tfkit.Drift(differences, stackit.AttrKeyPair, &m.KeyPair, tfkit.Text(have.KeyPair))
	tfkit.Drift(differences, stackit.AttrSecurityGroups, &m.SecurityGroups, tfkit.StringList(have.SecurityGroups))
	tfkit.Drift(differences, stackit.AttrBootClass, &m.BootClass, tfkit.Text(have.BootClass))
	return tfkit.Encode(m)
}

// importServer describes the size and the place. Other settings stay unmanaged until they are declared.
func importServer(null types.Object, server *platform.Server) types.Object {
	m, have := tfkit.Decode[serverModel](null), stackit.ObservedServer(server)
	m.MachineType, m.Zone = tfkit.Text(have.MachineType), tfkit.Text(have.Zone)
	return tfkit.Encode(m)
}

package provider

import (
	"cmp"
	"context"
	"fmt"
	"math/big"
	"slices"

	"github.com/hashicorp/terraform-plugin-go/tfprotov6"
	"github.com/hashicorp/terraform-plugin-go/tftypes"
)

// blameNumbers rewrites the findings of a validation that has met a number which the framework
// cannot decode, and so calls a fault of the provider. An empty typeName means the provider itself.
func (s *leanServer) blameNumbers(ctx context.Context, typeName string, config *tfprotov6.DynamicValue, diags *[]*tfprotov6.Diagnostic) {
	if config == nil || !slices.ContainsFunc(*diags, func(d *tfprotov6.Diagnostic) bool { return d.Severity == tfprotov6.DiagnosticSeverityError }) {
		return
	}
	schemas, err := s.GetProviderSchema(ctx, &tfprotov6.GetProviderSchemaRequest{})
	if err != nil {
		return
	}
	if wrong := checkNumbers(config, cmp.Or(schemas.ResourceSchemas[typeName], schemas.Provider).ValueType()); len(wrong) > 0 {
		*diags = wrong
	}
}

// checkNumbers refuses what does not fit an int64, which every number in the schemas is.
func checkNumbers(config *tfprotov6.DynamicValue, of tftypes.Type) (diags []*tfprotov6.Diagnostic) {
	value, err := config.Unmarshal(of)
	if err != nil {
		return nil // the framework reports it
	}
	_ = tftypes.Walk(value, func(at *tftypes.AttributePath, part tftypes.Value) (bool, error) {
		if !part.Type().Is(tftypes.Number) || !part.IsKnown() || part.IsNull() {
			return true, nil
		}
		var number big.Float
		if err := part.As(&number); err != nil {
			return false, err
		}
		if _, accuracy := number.Int64(); accuracy != big.Exact {
			detail := "%s is not a whole number.\n\nRound it, for example with `ceil()`."
			if number.IsInt() || number.IsInf() {
				detail = "%s is out of range.\n\nCheck its unit."
			}
			diags = append(diags, &tfprotov6.Diagnostic{
				Severity: tfprotov6.DiagnosticSeverityError, Attribute: at,
				Summary: fmt.Sprintf("Invalid value for %v", at.LastStep()), Detail: fmt.Sprintf(detail, number.String()),
			})
		}
		return true, nil
	})
	return diags
}

package provider

import (
	"fmt"
	"math/big"

	"github.com/hashicorp/terraform-plugin-go/tfprotov6"
	"github.com/hashicorp/terraform-plugin-go/tftypes"
)

// checkNumbers refuses what does not fit an int64, which every number in the schemas is.
// The framework cannot decode such a value, and would call it a fault of the provider.
func checkNumbers(config *tfprotov6.DynamicValue, of tftypes.Type) (diags []*tfprotov6.Diagnostic) {
	value, err := config.Unmarshal(of)
	if err != nil {
		return nil // the framework reports it
	}
	_ = tftypes.Walk(value, func(at *tftypes.AttributePath, part tftypes.Value) (bool, error) {
		var number big.Float
		if !part.Type().Is(tftypes.Number) || !part.IsKnown() || part.IsNull() || part.As(&number) != nil {
			return true, nil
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

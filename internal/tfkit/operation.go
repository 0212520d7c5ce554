package tfkit

import (
	"context"
	"fmt"
	"time"

	"github.com/hashicorp/terraform-plugin-framework-timeouts/resource/timeouts"
	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"

	"github.com/berth/terraform-provider-berth/internal/reconcile"
)

const (
	writeTimeout = 30 * time.Minute
	readTimeout  = 2 * time.Minute
)

// Timeouts is the attribute that every resource has.
func Timeouts(ctx context.Context) schema.Attribute {
	describe := func(what string, limit time.Duration) string {
		return fmt.Sprintf("How long %s may take, retries included, such as `\"45m\"`. Default `\"%.0fm\"`. A change is only recorded.", what, limit.Minutes())
	}
	attribute, _ := timeouts.Attributes(ctx, timeouts.Opts{
		Create: true, Read: true, Update: true, Delete: true,
		CreateDescription: describe("creation", writeTimeout), UpdateDescription: describe("an update", writeTimeout),
		DeleteDescription: describe("deletion", writeTimeout) + " It counts once it has been applied.",
		ReadDescription:   describe("a refresh or the checks of a plan", readTimeout),
	}).(schema.SingleNestedAttribute)
	attribute.MarkdownDescription = "Time limits."
	return attribute
}

// Limit is a method of timeouts.Value, such as Create.
type Limit func(context.Context, time.Duration) (time.Duration, diag.Diagnostics)

// BeginWrite starts an operation. Call the returned function when it is over,
// to add its warnings.
func BeginWrite(ctx context.Context, limit Limit, diags *diag.Diagnostics) (context.Context, func()) {
	return begin(ctx, limit, writeTimeout, diags)
}

// Delete runs a deletion. It checks the protection again, since a tainted object is deleted without a plan of ours.
func Delete(ctx context.Context, diags *diag.Diagnostics, object string, protected bool, limits timeouts.Value, remove func(context.Context) error) {
	if protected {
		Fail(diags, "delete "+object, Protected())
		return
	}
	ctx, end := BeginWrite(ctx, limits.Delete, diags)
	defer end()
	Fail(diags, "delete "+object, remove(ctx))
}

// WriteLimit is the time that BeginWrite would give.
func WriteLimit(ctx context.Context, limit Limit) time.Duration {
	timeout, _ := limit(ctx, writeTimeout) // BeginWrite reports a bad value
	return timeout
}

// BeginRead is BeginWrite for a refresh, a plan or an import.
func BeginRead(ctx context.Context, limits timeouts.Value, diags *diag.Diagnostics) (context.Context, func()) {
	return begin(ctx, limits.Read, readTimeout, diags)
}

func begin(ctx context.Context, limit Limit, fallback time.Duration, diags *diag.Diagnostics) (context.Context, func()) {
	timeout, problems := limit(ctx, fallback)
	diags.Append(problems...)
	ctx, operation := reconcile.Begin(ctx, timeout)
	return ctx, func() {
		for _, warning := range operation.End() {
			diags.AddWarning(warning.Summary, warning.Detail)
		}
	}
}

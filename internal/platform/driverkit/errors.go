package driverkit

import (
	"errors"

	"github.com/berth/terraform-provider-berth/internal/platform"
)

// Invalid is a refusal that blames an argument.
func Invalid(attribute platform.Attribute, format string, args ...any) *platform.Error {
	return platform.Errorf(platform.Invalid, format, args...).At(attribute)
}

// UnlessGone is for a read in the course of other work, where NotFound would
// speak of that work's own object.
func UnlessGone(err error) error {
	if platform.Is(err, platform.NotFound) {
		return &platform.Error{Kind: platform.WrongState, Cause: platform.AsError(err).Cause}
	}
	return err
}

// ErrStillRunning is within the result of StillRunning.
var ErrStillRunning = errors.New("the operation is still running")

// StillRunning ends the wait for an operation that the platform goes on with.
func StillRunning(operation string) error {
	return &platform.Error{
		Err: ErrStillRunning, Cause: operation + " was still running when the time was up or the run was interrupted",
		Advice: "It goes on there. Run again to take up its result, with more time under `timeouts` if it needs it.",
	}
}

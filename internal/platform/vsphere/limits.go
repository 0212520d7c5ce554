package vsphere

import (
	"unicode/utf8"

	"github.com/berth/terraform-provider-berth/internal/platform"
)

const (
	maxNameLength = 80
	maxNICs       = 10
)

// checkName counts an escape as the three characters that vSphere stores.
func checkName(name string) *platform.Error {
	if length := utf8.RuneCountInString(escapeName(name)); length > maxNameLength {
		return platform.Errorf(platform.Invalid, "the name has %d characters, and vSphere's limit is %d", length, maxNameLength).
			At(platform.AttrName).Advise("Shorten it. Each of %% / \\ counts as three.")
	}
	return nil
}

package server

import (
	"bytes"
	"encoding/base64"
	"errors"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/berth/terraform-provider-berth/internal/platform"
	"github.com/berth/terraform-provider-berth/internal/tfkit"
)

// decodeBase64 takes either alphabet, wrapped or not, padded or not.
func decodeBase64(text string) ([]byte, error) {
	text = strings.NewReplacer("-", "+", "_", "/", "=", "").Replace(strings.Join(strings.Fields(text), ""))
	content, err := base64.RawStdEncoding.DecodeString(text)
	if err != nil {
		return nil, errors.New("it is not base64; plain text belongs in `user_data`")
	}
	return content, nil
}

var fileName = regexp.MustCompile(`(?i)^([a-z]:)?[\w./\\~-]+\.(ya?ml|cfg|conf|txt|ign|json|sh|ps1|tpl|tmpl|tftpl)$`)

// validateUserData only warns, since a guest may read any text.
func (m model) validateUserData(diags *diag.Diagnostics) {
	for name, value := range map[string]types.String{"user_data": m.UserData, "user_data_wo": m.UserDataWO} {
		if fileName.MatchString(value.ValueString()) {
			diags.AddAttributeWarning(path.Root(name), "The user data looks like a file's name",
				"The guest gets this text, and not the file. Read the file with `file()` or `templatefile()`.")
		}
	}
}

func (m model) userData() platform.UserData {
	switch {
	case tfkit.IsSet(m.UserDataWO):
		return platform.UserData{Content: []byte(m.UserDataWO.ValueString()), WriteOnly: true, Version: m.UserDataWOVersion.ValueInt64()}
	case tfkit.IsSet(m.UserDataBase64):
		content, _ := decodeBase64(m.UserDataBase64.ValueString()) // validation has refused what does not decode
		return platform.UserData{Content: content}
	default:
		return platform.UserData{Content: []byte(m.UserData.ValueString())}
	}
}

func (m model) declaresUserData() bool {
	return !m.UserData.IsNull() || !m.UserDataBase64.IsNull() || !m.UserDataWOVersion.IsNull()
}

// userDataChanged looks at the content, not at the argument that carries it.
func userDataChanged(config, prior model) bool {
	if !prior.UserDataWOVersion.IsNull() {
		return !config.UserDataWOVersion.Equal(prior.UserDataWOVersion)
	}
	return !tfkit.Known(config.UserData, config.UserDataBase64, config.UserDataWO) ||
		!bytes.Equal(essence(config.userData().Content), essence(prior.userData().Content))
}

// essence is a document without what a checkout on Windows adds to it.
func essence(content []byte) []byte {
	if !utf8.Valid(content) {
		return content
	}
	return bytes.ReplaceAll(bytes.TrimPrefix(content, []byte("\ufeff")), []byte("\r\n"), []byte("\n"))
}

package driverkit

import (
	"cmp"
	"crypto/x509"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/berth/terraform-provider-berth/internal/platform"
)

// secretLike matches JSON, PEM, a JWT and long base64, which no error may repeat.
var secretLike = regexp.MustCompile(`^\s*(\{|-----|eyJ)|\n.|^[A-Za-z0-9+/=]{200,}$`)

// ReadFile reads a file that the user has named in an argument of the provider.
func ReadFile(path string, attribute platform.Attribute) ([]byte, *platform.Error) {
	expanded := path
	if rest, inHome := strings.CutPrefix(filepath.ToSlash(path), "~/"); inHome {
		if home, err := os.UserHomeDir(); err == nil {
			expanded = filepath.Join(home, rest)
		}
	}
	content, err := os.ReadFile(expanded)
	if err != nil && secretLike.MatchString(path) {
		return nil, Invalid(attribute, "`%s` must name a file, but seems to hold a file's content", attribute).Advise("Give a path, or use the argument that takes the content.")
	}
	if err != nil {
		return nil, platform.Errorf(platform.Invalid, "the file %q cannot be read: %s", path, cmp.Or(errors.Unwrap(err), err)).
			At(attribute).Advise("Check `%s`, or its variable.", attribute)
	}
	return content, nil
}

// ReadText is ReadFile for a token or a secret.
func ReadText(path string, attribute platform.Attribute) (string, error) {
	content, err := ReadFile(path, attribute)
	if err != nil {
		return "", err
	}
	text := PlainText(content)
	if text == "" {
		return "", platform.Errorf(platform.Invalid, "the file %q is empty", path).At(attribute).Advise("Check `%s`, or its variable.", attribute)
	}
	return text, nil
}

// PlainText undoes what editors and Windows add: a byte order mark, UTF-16,
// carriage returns and outer white space.
func PlainText(content []byte) string {
	if decoded, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), content); err == nil {
		content = decoded
	}
	return strings.TrimSpace(strings.ReplaceAll(string(content), "\r\n", "\n"))
}

// AddRoots adds the certificates of a CA file to a pool. It reads PEM, or the
// DER that browsers and Windows export.
func AddRoots(pool *x509.CertPool, path string, attribute platform.Attribute) error {
	advice := "Point `" + string(attribute) + "`, or its variable, at the certificate of the CA that signed the server's."
	content, failure := ReadFile(path, attribute)
	if failure != nil {
		return failure.Advise("%s", advice)
	}
	if certificate, err := x509.ParseCertificate(content); err == nil {
		pool.AddCert(certificate)
	} else if !pool.AppendCertsFromPEM([]byte(PlainText(content))) {
		return platform.Errorf(platform.Invalid, "the CA file %q holds no PEM or DER certificate", path).At(attribute).Advise("%s", advice)
	}
	return nil
}

package driverkit_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/berth/terraform-provider-berth/internal/platform"
	"github.com/berth/terraform-provider-berth/internal/platform/driverkit"
)

// inHome writes a file in a home directory of the test's own, and returns its path from there.
func inHome(t *testing.T, content string) string {
	t.Helper()
	home := t.TempDir()
	t.Setenv("HOME", home)
	t.Setenv("USERPROFILE", home)
	if err := os.WriteFile(filepath.Join(home, "file"), []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return "~/file"
}

func TestTextIsReadHoweverItWasSaved(t *testing.T) {
	for _, content := range []string{"s é", "s é\n", " s é\r\n\r\n", "\ufeffs é", "\xff\xfes\x00 \x00\xe9\x00\r\x00\n\x00", "\xfe\xff\x00s\x00 \x00\xe9"} {
		if have, err := driverkit.ReadText(inHome(t, content), "cloud.secret"); have != "s é" || err != nil {
			t.Errorf("%q: got %q and the error %v", content, have, err)
		}
	}
}

func TestAnUnusableFileBlamesItsArgument(t *testing.T) {
	path := inHome(t, "\ufeff\r\n")
	_, empty := driverkit.ReadText(path, "cloud.ca_file")
	_, missing := driverkit.ReadText(path+"-none", "cloud.ca_file")
	_, noCertificate := driverkit.NewHTTPClient("cloud", path, nil)
	for words, err := range map[string]error{"is empty": empty, "cannot be read": missing, "no PEM or DER": noCertificate} {
		if err == nil || platform.AsError(err).Attribute != "cloud.ca_file" || !strings.Contains(err.Error(), words) {
			t.Errorf("got %#v, want %q at the argument", err, words)
		}
	}
}

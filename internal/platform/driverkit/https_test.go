package driverkit_test

import (
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/berth/terraform-provider-berth/internal/platform"
	"github.com/berth/terraform-provider-berth/internal/platform/driverkit"
)

func TestAddressesAsPeopleTypeThem(t *testing.T) {
	for typed, want := range map[string]string{
		"host.example": "https://host.example", "HTTPS://host.example:8443/api/": "https://host.example:8443/api", "::1": "https://[::1]",
		"": "is missing", "http://host.example": "must use https", "https://": "is not a host name", "user:secret@host.example": "holds credentials",
	} {
		address, err := driverkit.ParseAddress(" " + typed + "\n")
		if err == nil && address.String() != want || err != nil && (!strings.HasPrefix(err.Error(), want) || strings.Contains(err.Error(), "secret")) {
			t.Errorf("%q: got %v and the error %v, want %q", typed, address, err, want)
		}
	}
}

func TestAClientClassifiesItsFailures(t *testing.T) {
	server := httptest.NewUnstartedServer(http.RedirectHandler("/elsewhere", http.StatusFound))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	connect := func(caFile string) func() (int, error) {
		client, err := driverkit.NewHTTPClient("cloud", caFile, nil)
		if err != nil {
			t.Fatal(err)
		}
		return func() (int, error) {
			request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, server.URL, nil)
			response, err := client.Do(request)
			if err != nil {
				return 0, err
			}
			return response.StatusCode, response.Body.Close()
		}
	}
	if _, err := connect("")(); !platform.Is(err, platform.Unauthenticated) || !strings.Contains(err.Error(), "cloud.ca_file") {
		t.Errorf("without the CA: got %v", err)
	}
	asDER := inHome(t, string(server.Certificate().Raw))
	get := connect(asDER)
	if status, err := get(); status != http.StatusFound {
		t.Errorf("got %d and the error %v, want the redirect itself", status, err)
	}
	server.Close()
	if _, err := get(); !platform.Is(err, platform.Uncertain) {
		t.Errorf("at a host that has answered before: got %v, want another try", err)
	}
	if _, err := connect(asDER)(); !platform.Is(err, platform.Unauthenticated) {
		t.Errorf("at a host that never has: got %v, want a final error", err)
	}
}

package azure

import "testing"

// Only the choice is tested: a managed identity would ask the machine's metadata service for its token.
func TestAManagedIdentityIsChosenOnlyOnRequest(t *testing.T) {
	for _, c := range []struct {
		given Credentials
		want  loginMethod
	}{
		{Credentials{}, noLogin},
		{Credentials{TenantID: "t", ClientID: "c"}, noLogin},
		{Credentials{ClientID: "c", UseCLI: true}, byCLI},
		{Credentials{OIDCRequestURL: "u", OIDCRequestToken: "t", UseCLI: true}, byCLI},
		{Credentials{UseManagedIdentity: true, UseCLI: true}, byManagedIdentity},
		{Credentials{UseManagedIdentity: true, OIDCTokenFile: "f"}, byOIDC},
		{Credentials{UseManagedIdentity: true, UseOIDC: true, ClientSecret: "s"}, bySecret},
		{Credentials{ClientSecret: "s", CertificateFile: "f"}, byCertificate},
	} {
		if have := c.given.method(); have != c.want {
			t.Errorf("%+v: got %q, want %q", c.given, have, c.want)
		}
	}
}

package node

import (
	"strings"
	"testing"
)

func TestHostsBecomeLabelValues(t *testing.T) {
	long := strings.Repeat("a", 60)
	for host, want := range map[string]string{
		"esx-1.example": "esx-1.example", "192.0.2.1": "192.0.2.1", "-rack 1/esx-": "rack-1-esx",
		long + ".dc.example": long + ".dc", long + "bbbbbb": long + "bbb",
		"::1": "0000-0000-0000-0000-0000-0000-0000-0001.ipv6-literal", "[fe80::1%vmk0]": "fe80-0000-0000-0000-0000-0000-0000-0001.ipv6-literal",
	} {
		if got := labelValue(host); got != want || CheckValue(got) != nil {
			t.Errorf("%q gives %q, want %q", host, got, want)
		}
	}
}

func TestPlaceholdersAreFoundInEachEncoding(t *testing.T) {
	for _, form := range []string{"<<BOOTSTRAP_TOKEN>>", "%3C%3CBOOTSTRAP_TOKEN%3E%3E", "%3c%3cBOOTSTRAP_TOKEN%3e%3e", `\u003c\u003cBOOTSTRAP_TOKEN\u003e\u003e`} {
		if got := string(substitute([]byte("a "+form+" b"), TokenPlaceholder, "t")); got != "a t b" {
			t.Errorf("%s gives %q", form, got)
		}
	}
}

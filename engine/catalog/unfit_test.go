package catalog

import (
	"strings"
	"testing"

	"github.com/joiner-aks/joiner/engine/apis/aks"
)

func TestAClassRulesOutTheSizesThatCannotServeIt(t *testing.T) {
	small, arm := &Size{Name: "Standard_D2_v2", VCPUs: 2, NoTrustedLaunch: true}, &Size{Name: "Standard_D4ps_v6", VCPUs: 4, Arch: "arm64"}
	gpu := func(name string) *Size { return &Size{Name: "Standard_" + name, GPUs: 1} }
	for _, c := range []struct {
		size *Size
		spec aks.Spec
		want string
	}{
		{small, aks.Spec{Security: &aks.Security{EncryptionAtHost: true}}, "encryption"},
		{small, aks.Spec{Security: &aks.Security{TrustedLaunch: &aks.TrustedLaunch{VTPM: true}}}, "Trusted Launch"},
		{small, aks.Spec{Security: &aks.Security{TrustedLaunch: &aks.TrustedLaunch{}}}, ""},
		{small, aks.Spec{LocalDNS: &aks.LocalDNS{Mode: aks.LocalDNSRequired}}, "LocalDNS"},
		{small, aks.Spec{LocalDNS: &aks.LocalDNS{Mode: aks.LocalDNSPreferred}}, ""},
		{arm, aks.Spec{ArtifactStreaming: &aks.ArtifactStreaming{Enabled: true}}, "arm64"},
		{gpu("NV4ads_V710_v5"), aks.Spec{}, "AMD"},
		{gpu("NV4ads_V710_v5"), aks.Spec{GPU: &aks.GPU{Mode: "None"}}, ""},
		{gpu("NV12s_v3"), aks.Spec{ImageFamily: aks.AzureLinux}, "Azure Linux"},
		{gpu("NC6s_v3"), aks.Spec{ImageFamily: aks.AzureLinux}, ""},
	} {
		if got := c.size.Unfit(&aks.AKSNodeClass{Spec: c.spec}); (got == "") != (c.want == "") || !strings.Contains(got, c.want) {
			t.Errorf("%s with %+v: got %q, want %q", c.size.Name, c.spec, got, c.want)
		}
	}
}

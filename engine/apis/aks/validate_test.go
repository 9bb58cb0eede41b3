package aks

import (
	"strings"
	"testing"
	"time"

	"sigs.k8s.io/yaml"
)

func decode(t *testing.T, text string) *AKSNodeClass {
	t.Helper()
	class := &AKSNodeClass{}
	if err := yaml.UnmarshalStrict([]byte(text), class); err != nil {
		t.Fatal(err)
	}
	return class
}

func TestValidateNamesTheField(t *testing.T) {
	for text, want := range map[string]string{
		`spec: {imageFamily: Windows}`:                             "spec.imageFamily",
		`spec: {osDiskSizeGB: 29}`:                                 "spec.osDiskSizeGB",
		`spec: {maxPods: 251}`:                                     "spec.maxPods",
		`spec: {vnetSubnetID: apps}`:                               "spec.vnetSubnetID",
		`spec: {tags: {"a&b": c}}`:                                 "spec.tags",
		`spec: {gpu: {mode: Auto}}`:                                "spec.gpu.mode",
		`spec: {kubelet: {imageGCHighThresholdPercent: 60}}`:       "must be below imageGCHighThresholdPercent",
		`spec: {kubelet: {cpuCFSQuotaPeriod: 2s}}`:                 "spec.kubelet.cpuCFSQuotaPeriod",
		`spec: {kubelet: {containerLogMaxSize: "5Mi --v=9"}}`:      "spec.kubelet.containerLogMaxSize",
		`spec: {kubelet: {allowedUnsafeSysctls: ["net.a --v=9"]}}`: "allowedUnsafeSysctls[0]",
		`spec: {linuxOSConfig: {swapFileSize: 1Gi}}`:               "failSwapOn",
		`spec: {localDNS: {mode: Required}}`:                       `needs the zones "."`,
		`metadata: {annotations: {joiner.sh/image-version: new}}`:  ImageVersionAnnotation,
		`metadata: {annotations: {joiner.sh/image-min-age: -1h}}`:  ImageMinAgeAnnotation,

		`spec: {localDNS: {mode: Preferred, kubeDNSOverrides: [{zone: "a { log }"}]}}`: "kubeDNSOverrides[0].zone",
	} {
		if err := decode(t, text).Validate(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

func TestDefaultsAreValidAndLeaveTheOriginalAlone(t *testing.T) {
	class := decode(t, `{metadata: {annotations: {joiner.sh/image-min-age: 7d}}, spec: {kubelet: {cpuCFSQuota: false}, gpu: {}}}`)
	d := class.Spec.Defaulted()
	age, _ := class.ImageMinAge()
	if err := class.Validate(); err != nil || age != 7*24*time.Hour {
		t.Errorf("error %v, minimum age %v", err, age)
	}
	if d.ImageFamily != Ubuntu || d.OSDiskSizeGB != 128 || *d.Kubelet.CPUCFSQuota || d.Kubelet.ContainerLogMaxFiles != 5 || class.Spec.Kubelet.ContainerLogMaxFiles != 0 {
		t.Errorf("got %+v with %+v", d, d.Kubelet)
	}
}

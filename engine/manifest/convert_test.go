package manifest

import (
	"reflect"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"
)

const (
	oldProvisioner = `apiVersion: karpenter.sh/v1alpha5
kind: Provisioner
metadata: {name: batch}
spec:
  labels: {team: data}
  requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [spot]}]
  limits: {resources: {cpu: 64}}
  ttlSecondsAfterEmpty: 45`
	oldPool = `apiVersion: karpenter.sh/v1beta1
kind: NodePool
metadata: {name: general, uid: u, annotations: {karpenter.sh/nodepool-hash-version: v2}}
spec:
  disruption: {consolidationPolicy: WhenUnderutilized, consolidateAfter: Never, expireAfter: 48h}
  template:
    spec:
      nodeClassRef: {apiVersion: karpenter.azure.com/v1alpha2, name: base}
      kubelet: {maxPods: 50, cpuCFSQuota: false, clusterDNS: [10.0.0.10]}`
	eksPool = `apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: eks}
spec:
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: base}
      requirements:
        - {key: karpenter.k8s.aws/instance-category, operator: In, values: [m, r]}
        - {key: karpenter.k8s.aws/instance-cpu, operator: Lt, values: ["33"]}
        - {key: karpenter.k8s.aws/instance-hypervisor, operator: In, values: [nitro]}
        - {key: karpenter.k8s.aws/instance-generation, operator: Gt, values: ["2"]}
        - {key: topology.kubernetes.io/zone, operator: In, values: [eu-west-1a]}
        - {key: kubernetes.io/arch, operator: In, values: [arm64]}`
)

// convert also checks that converting the result again changes nothing.
func convert(t *testing.T, docs ...string) (objects []unstructured.Unstructured, notes string) {
	t.Helper()
	run := func(docs []string) (texts []string, objects []unstructured.Unstructured, notes []string) {
		objects, notes, err := Convert(stdin(docs...))
		if err != nil {
			t.Fatal(err)
		}
		for _, obj := range objects {
			text, _ := yaml.Marshal(obj.Object)
			texts = append(texts, string(text))
		}
		return texts, objects, notes
	}
	once, objects, said := run(docs)
	if twice, _, more := run(once); !reflect.DeepEqual(once, twice) || len(more) > 0 {
		t.Errorf("a second conversion gave\n%s\n%s", twice, more)
	}
	return objects, strings.Join(said, "\n")
}

func wantAt(t *testing.T, obj unstructured.Unstructured, path, want string) {
	t.Helper()
	value, _, _ := unstructured.NestedFieldNoCopy(obj.Object, strings.Split(path, ".")...)
	got, _ := yaml.Marshal(value)
	var parsed any
	if err := yaml.Unmarshal([]byte(want), &parsed); err != nil {
		t.Fatal(err)
	}
	if wanted, _ := yaml.Marshal(parsed); string(got) != string(wanted) {
		t.Errorf("%s is\n%swant\n%s", path, got, wanted)
	}
}

func TestAProvisionerKeepsItsMeaning(t *testing.T) {
	objects, _ := convert(t, oldProvisioner)
	wantAt(t, objects[0], "apiVersion", karpenterV1)
	wantAt(t, objects[0], "spec", `
disruption: {consolidationPolicy: WhenEmpty, consolidateAfter: 45s}
limits: {cpu: 64}
template:
  metadata: {labels: {team: data}}
  spec:
    expireAfter: Never
    nodeClassRef: {group: karpenter.azure.com, kind: AKSNodeClass, name: default}
    requirements:
      - {key: karpenter.sh/capacity-type, operator: In, values: [spot]}
      - {key: kubernetes.io/arch, operator: In, values: [amd64]}
      - {key: kubernetes.io/os, operator: In, values: [linux]}`)
	for setting, want := range map[string]string{
		"consolidation: {enabled: true}": "{consolidationPolicy: WhenEmptyOrUnderutilized, consolidateAfter: 0s}",
		"weight: 3":                      "{consolidationPolicy: WhenEmpty, consolidateAfter: Never}",
	} {
		objects, _ := convert(t, strings.Replace(oldProvisioner, "ttlSecondsAfterEmpty: 45", setting, 1))
		wantAt(t, objects[0], "spec.disruption", want)
	}
	wantError(t, strings.Replace(oldProvisioner, "AfterEmpty", "AfterEmtpy", 1), "Provisioner batch", "did you mean ttlSecondsAfterEmpty?")
}

func TestAV1beta1PoolMovesItsKubeletToACopyOfItsClass(t *testing.T) {
	objects, notes := convert(t, object("karpenter.azure.com/v1alpha2", "AKSNodeClass", "base", "spec: {osDiskSizeGB: 64, imageVersion: old}"), oldPool)
	base, made, pool := objects[0], objects[1], objects[2]
	wantAt(t, base, "apiVersion", "karpenter.azure.com/v1beta1")
	wantAt(t, base, "spec", "{osDiskSizeGB: 64}")
	wantAt(t, made, "spec", "{osDiskSizeGB: 64, maxPods: 50, kubelet: {cpuCFSQuota: false}}")
	wantAt(t, pool, "metadata", "{name: general}")
	wantAt(t, pool, "spec.disruption", "{consolidationPolicy: WhenEmptyOrUnderutilized, consolidateAfter: Never}")
	wantAt(t, pool, "spec.template.spec", "{expireAfter: 48h, requirements: [], nodeClassRef: {group: karpenter.azure.com, kind: AKSNodeClass, name: "+made.GetName()+"}}")
	wantText(t, notes, "clusterDNS", "imageVersion", "expire after 48h")
}

func TestAPoolFromEKSKeepsWhatHasATwinAndListsTheRest(t *testing.T) {
	objects, notes := convert(t, eksPool, object("karpenter.k8s.aws/v1", "EC2NodeClass", "base", ""))
	wantAt(t, objects[0], "spec.template.spec", `
nodeClassRef: {group: karpenter.azure.com, kind: AKSNodeClass, name: base}
requirements:
  - {key: karpenter.azure.com/sku-family, operator: In, values: [D, E]}
  - {key: karpenter.azure.com/sku-cpu, operator: Lt, values: ["33"]}
  - {key: kubernetes.io/arch, operator: In, values: [arm64]}`)
	wantText(t, notes, "instance-hypervisor", "sku-version", "eu-west-1a", "EC2NodeClass base: dropped")
}

func TestOtherObjectsPassThroughWithOldKeysRenamed(t *testing.T) {
	objects, _ := convert(t, object("example.com/v1", "NodePool", "theirs", "spec: {size: 9007199254740993}"),
		object("v1", "Pod", `a, annotations: {karpenter.sh/do-not-evict: "true"}`, `spec:
  nodeSelector: {karpenter.sh/provisioner-name: batch}
  tolerations: [{key: karpenter.sh/disruption, value: disrupting}]`))
	if text, _ := yaml.Marshal(objects[0].Object); !strings.Contains(string(text), "9007199254740993") {
		t.Errorf("a number lost digits: %s", text)
	}
	wantAt(t, objects[1], "metadata.annotations", `{karpenter.sh/do-not-disrupt: "true"}`)
	wantAt(t, objects[1], "spec", "{nodeSelector: {karpenter.sh/nodepool: batch}, tolerations: [{key: karpenter.sh/disrupted}]}")
}

func TestTheItemsOfATypedListGetTheirKind(t *testing.T) {
	objects, _ := convert(t, "{apiVersion: v1, kind: ServiceList, items: [{metadata: {name: web}}]}")
	if got := objects[0].GetAPIVersion() + " " + objects[0].GetKind(); got != "v1 Service" {
		t.Errorf("it is a %q", got)
	}
}

package companion_test

import (
	"context"
	"encoding/json"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpapis "sigs.k8s.io/karpenter/pkg/apis"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/yaml"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/cluster"
	"github.com/joiner-aks/joiner/engine/companion"
	"github.com/joiner-aks/joiner/engine/gate"
	"github.com/joiner-aks/joiner/engine/sim"
	"github.com/joiner-aks/joiner/engine/view"
)

// crds has a NodePool of some later Karpenter, with a field more in its budgets and its spec.
var crds = func() (list []*apiextensionsv1.CustomResourceDefinition) {
	for _, text := range append(apis.OwnCRDs(), karpapis.NodePoolCRD) {
		crd := &apiextensionsv1.CustomResourceDefinition{}
		if err := yaml.Unmarshal(text, crd); err != nil {
			panic(err)
		}
		list = append(list, crd)
	}
	spec := list[len(list)-1].Spec.Versions[0].Schema.OpenAPIV3Schema.Properties["spec"].Properties
	spec["future"] = apiextensionsv1.JSONSchemaProps{Type: "string"}
	budget := spec["disruption"].Properties["budgets"].Items.Schema.Properties
	budget["future"] = apiextensionsv1.JSONSchemaProps{Type: "string"}
	budget["reasons"].Items.Schema.Enum = nil
	return list
}()

type tester interface {
	Helper()
	Fatalf(string, ...any)
	Context() context.Context
}

type world struct {
	tester
	*sim.Cluster
	api client.Client
}

func newWorld(t tester) world {
	w := world{tester: t, Cluster: sim.New()}
	for _, crd := range crds {
		w.Add(crd.DeepCopy())
	}
	var err error
	w.api, err = cluster.NewClient(w.Config("joiner"))
	w.must(err)
	return w
}

func (w world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatalf("%v", err)
	}
}

func rawPool(name string) *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: map[string]any{"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": map[string]any{"name": name}}}
}

// create makes a pool whose spec has more, in YAML's flow style, beside its template.
func (w world) create(name, more string) {
	w.Helper()
	text, err := yaml.YAMLToJSON([]byte(`{apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: ` + name + `}, spec: {template: {spec: {requirements: [],
  nodeClassRef: {group: karpenter.azure.com, kind: AKSNodeClass, name: default}}}, ` + more + `}}`))
	w.must(err)
	pool := &unstructured.Unstructured{}
	w.must(pool.UnmarshalJSON(text))
	w.must(w.api.Create(w.Context(), pool))
}

// edit applies a JSON patch, written as YAML.
func (w world) edit(name, patch string) {
	w.Helper()
	text, err := yaml.YAMLToJSON([]byte(patch))
	w.must(err)
	w.must(w.api.Patch(w.Context(), rawPool(name), client.RawPatch(types.JSONPatchType, text)))
}

// stored is a pool's spec and annotations, exactly as the API server has them.
func (w world) stored(name string) string {
	w.Helper()
	pool := rawPool(name)
	w.must(w.api.Get(w.Context(), client.ObjectKey{Name: name}, pool))
	text, err := json.Marshal([]any{pool.Object["spec"], len(pool.GetAnnotations())})
	w.must(err)
	return string(text)
}

func (w world) pool(name string) *karpv1.NodePool {
	w.Helper()
	pool := &karpv1.NodePool{}
	w.must(w.api.Get(w.Context(), client.ObjectKey{Name: name}, pool))
	return pool
}

func (w world) hold(name string) companion.Hold {
	w.Helper()
	h, err := companion.HoldOf(w.pool(name))
	w.must(err)
	return h
}

func (w world) record(intent view.Intent) {
	w.Helper()
	_, err := gate.Desk{Client: w.api, User: "ann"}.Supervise(w.Context(), intent)
	w.must(err)
}

func (w world) apply() {
	w.Helper()
	w.must(companion.Apply(w.Context(), w.api, companion.HoldAsked))
}

func (w world) do(intent view.Intent) {
	w.Helper()
	w.record(intent)
	w.apply()
}

func (w world) expect(name, want string) {
	w.Helper()
	if got := w.stored(name); got != want {
		w.Fatalf("pool %s is\n%s\nand not\n%s", name, got, want)
	}
}

package apis_test

import (
	"bytes"
	"os"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/apis/crdschema"
)

func TestStoredObjectsOpenWhole(t *testing.T) {
	must := func(data []byte, err error) []byte {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return data
	}
	documents := bytes.Split(must(os.ReadFile("testdata/v1alpha1.yaml")), []byte("\n---"))
	for i, typed := range []runtime.Object{&apis.Proposal{}, &apis.Supervision{}} {
		var crd apiextensionsv1.CustomResourceDefinition
		var served map[string]any
		must(nil, yaml.UnmarshalStrict(documents[i], typed))
		must(nil, yaml.Unmarshal(documents[i], &served))
		must(nil, yaml.Unmarshal(apis.OwnCRDs()[i], &crd))
		stored := must(yaml.Marshal(served))
		crdschema.Conform(served, crd.Spec.Versions[0].Schema.OpenAPIV3Schema, true)
		for through, got := range map[string][]byte{"the Go type": must(yaml.Marshal(typed)), "the CRD": must(yaml.Marshal(served))} {
			if !bytes.Equal(got, stored) {
				t.Errorf("through %s, a stored %T becomes\n%s", through, typed, got)
			}
		}
	}
}

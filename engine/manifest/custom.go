package manifest

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpapis "sigs.k8s.io/karpenter/pkg/apis"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	karpv1alpha1 "sigs.k8s.io/karpenter/pkg/apis/v1alpha1"
	"sigs.k8s.io/yaml"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/apis/aks"
	"github.com/joiner-aks/joiner/engine/apis/crdschema"
)

// schemas holds the schema of each custom kind.
var schemas = sync.OnceValue(func() map[string]*apiextensionsv1.JSONSchemaProps {
	crds := slices.Clone(karpapis.CRDs)
	for _, data := range append(apis.OwnCRDs(), apis.KarpenterCRDs()[0]) {
		crd := new(apiextensionsv1.CustomResourceDefinition)
		utilruntime.Must(yaml.Unmarshal(data, crd))
		crds = append(crds, crd)
	}
	byKind := map[string]*apiextensionsv1.JSONSchemaProps{}
	for _, crd := range crds {
		byKind[crd.Spec.Names.Kind] = crd.Spec.Versions[0].Schema.OpenAPIV3Schema
	}
	return byKind
})

// accept does what an API server does with a custom object of today's version. It returns nil if the object is refused.
func (r *report) accept(d *document) client.Object {
	obj, problems := r.admit(d)
	for _, problem := range problems {
		// A dump's own server, which may be newer, has accepted it; but not what was edited since.
		accepted := d.dumped() && !d.merged || slices.Contains(d.inherited, problem)
		if isTemplate(problem) {
			problem += ": " + unrendered
		}
		if accepted {
			r.note(d, "%s", problem)
		} else {
			r.fail(d.errorf("%s", problem))
			obj = nil
		}
	}
	return obj
}

// admit decodes, defaults and validates.
func (r *report) admit(d *document) (_ client.Object, problems []string) {
	k, schema := kinds[d.Kind], schemas()[d.Kind]
	if !r.decode(d, k.new()) {
		return nil, nil
	}
	fields := d.tree()
	if fields["spec"] == nil {
		fields["spec"] = tree{}
	}
	crdschema.Conform(fields, schema, true)
	obj, defaulted := k.new(), *d
	defaulted.setTree(fields)
	if !r.decodeNamed(&defaulted, obj) {
		return nil, nil
	}
	if d.Kind == "NodeClaim" { // written by controllers, and abridged by people
		return obj, nil
	}
	delete(fields, "status")
	for _, v := range crdschema.Violations(fields, schema, nil) {
		problems = append(problems, v.Error())
	}
	slices.Sort(problems)
	if len(problems) == 0 {
		problems = ruleProblems(obj)
	}
	return obj, problems
}

// ruleProblems checks what the CRDs write in CEL, and what Karpenter checks once it runs.
func ruleProblems(obj client.Object) (found []string) {
	add := func(path string, err error) {
		if err != nil {
			found = append(found, path+": "+err.Error())
		}
	}
	switch o := obj.(type) {
	case *karpv1.NodePool:
		if name := o.Spec.Template.Spec.NodeClassRef.Name; len(validation.IsDNS1123Subdomain(name)) > 0 {
			add("spec.template.spec.nodeClassRef.name", fmt.Errorf("%q is no name that an object can have", name))
		}
		// One requirement at a time, so that the message can say which.
		rest := o.DeepCopy()
		rest.Spec.Template.Spec.Requirements = nil
		for i, req := range o.Spec.Template.Spec.Requirements {
			err := karpv1.ValidateRequirement(context.Background(), req)
			if req.Key == karpv1.NodePoolLabelKey {
				err = fmt.Errorf("a pool may not require %s", req.Key)
			}
			add(fmt.Sprintf("spec.template.spec.requirements[%d]", i), err)
		}
		add("spec.template", rest.RuntimeValidate(context.Background()))
		for i, b := range o.Spec.Disruption.Budgets {
			_, err := b.IsActive(clock.RealClock{})
			if (b.Schedule == nil) != (b.Duration == nil) {
				err = errors.New("schedule and duration come together")
			}
			add(fmt.Sprintf("spec.disruption.budgets[%d]", i), err)
		}
		for _, name := range slices.Sorted(maps.Keys(o.Spec.Limits)) {
			if problem := slip(name, o.Spec.Limits[name]); problem != "" && name != "nodes" && name != corev1.ResourcePods {
				add("spec.limits."+string(name), errors.New(problem))
			}
		}
		_, limitsNodes := o.Spec.Limits["nodes"]
		if o.Spec.Replicas != nil && (o.Spec.Weight != nil || len(o.Spec.Limits) > 1 || len(o.Spec.Limits) == 1 && !limitsNodes) {
			add("spec.replicas", errors.New("a static pool takes no weight, and no limit but nodes"))
		}
	case *karpv1alpha1.NodeOverlay:
		add("spec", o.RuntimeValidate(context.Background()))
		if o.Spec.Price != nil && o.Spec.PriceAdjustment != nil {
			add("spec", errors.New("has both price and priceAdjustment; keep one"))
		}
	case *apis.Supervision:
		if o.Name != apis.SupervisionName {
			add("metadata.name", fmt.Errorf("a cluster has one Supervision, named %s", apis.SupervisionName))
		}
	}
	return found
}

// newClass makes the document of a node class, which stems from origin.
func newClass(origin *document, name string, spec tree) *document {
	d := &document{file: origin.file, line: origin.line}
	d.setTree(tree{"apiVersion": aks.GroupVersion.String(), "kind": aks.Kind, "metadata": tree{"name": name}, "spec": spec})
	d.Metadata.Name = name
	return d
}

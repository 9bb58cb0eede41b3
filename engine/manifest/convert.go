package manifest

import (
	"cmp"
	"errors"
	"maps"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/engine/apis/aks"
	"github.com/joiner-aks/joiner/engine/cluster"
)

// Convert returns every object of the input, with Karpenter's older APIs and the settings of
// its AWS provider rewritten for today's on Azure. Notes list what changed meaning or was dropped.
func Convert(in Input) (objects []unstructured.Unstructured, notes []string, err error) {
	var r report
	var docs []*document
	read(in, &r, func(d *document) {
		d.data = d.data.Clone()
		if _, ours := r.classify(d, in.Namespace); ours {
			docs = append(docs, d)
		} else if d.gvk().Group == awsGroup {
			r.note(d, "dropped, since it describes EC2: write an AKSNodeClass in its place")
		} else {
			d.setTree(d.typedTree())
			// Without its header nothing below takes it for a kind of ours, whatever it is called.
			docs = append(docs, &document{file: d.file, line: d.line, data: d.data})
		}
	})
	if len(docs) == 0 && len(r.errs) == 0 {
		r.fail(errors.New("the input holds nothing to convert"))
	}
	for _, d := range r.upgrade(docs, &cluster.Snapshot{}) {
		k, ours := kinds[d.Kind]
		var shape any = new(tree)
		if ours && k.stage != custom {
			shape = k.new()
		}
		r.decode(d, shape)
		fields := d.typedTree()
		if d.Kind == "NodePool" {
			r.fromAWS(d, fields)
		}
		r.renameOldKeys(d, fields)
		if k.stage == custom {
			d.setTree(fields)
			r.accept(d)
		}
		objects = append(objects, unstructured.Unstructured{Object: fields})
	}
	if notes, err = r.result(); err != nil {
		return nil, nil, err
	}
	return objects, notes, nil
}

// typedTree has an apiVersion and a kind, which the items of a PodList or the like lack.
func (d *document) typedTree() tree {
	fields := d.tree()
	fallback(fields, "apiVersion", d.APIVersion)
	fallback(fields, "kind", d.Kind)
	return fields
}

// renameOldKeys rewrites oldKeys wherever they stand: as labels, annotations or selectors, and
// as the key of a requirement or toleration.
func (r *report) renameOldKeys(d *document, value any) {
	switch v := value.(type) {
	case []any:
		for _, item := range v {
			r.renameOldKeys(d, item)
		}
	case tree:
		for _, key := range oldKeys {
			if held, ok := v[key[0]]; ok {
				delete(v, key[0])
				fallback(v, key[1], held)
			} else if v["key"] == key[0] {
				v["key"] = key[1]
				if key[1] == karpv1.DisruptedTaintKey { // the new taint has no value
					delete(v, "value")
				}
			} else {
				continue
			}
			r.note(d, "%s became %s", key[0], key[1])
		}
		for _, key := range slices.Sorted(maps.Keys(v)) {
			r.renameOldKeys(d, v[key])
		}
	}
}

const awsGroup = "karpenter.k8s.aws"

var (
	// awsTwins holds the keys whose values mean the same on Azure.
	awsTwins = map[string]string{"instance-cpu": aks.LabelSKUCPU, "instance-memory": aks.LabelSKUMemory,
		"instance-gpu-count": aks.LabelGPUCount, "instance-gpu-manufacturer": aks.LabelGPUManufacturer}
	// awsNearest holds those whose values do not carry over.
	awsNearest = map[string]string{"instance-category": aks.LabelSKUFamily, "instance-family": aks.LabelSKUSeries,
		"instance-generation": aks.LabelSKUVersion, "instance-gpu-name": aks.LabelGPUName}
	// awsFamilies pairs EC2's categories with the families that serve the same purpose.
	awsFamilies = map[string]string{"c": "F", "m": "D", "r": "E", "t": "B", "x": "M", "i": "L", "g": "N", "p": "N"}
	awsValues   = map[string]*regexp.Regexp{
		corev1.LabelTopologyZone:       regexp.MustCompile(`^[a-z]{2}(-[a-z]+)+-\d[a-z]$`),
		corev1.LabelTopologyRegion:     regexp.MustCompile(`^[a-z]{2}(-[a-z]+)+-\d$`),
		corev1.LabelInstanceTypeStable: regexp.MustCompile(`^[a-z][a-z0-9-]*\.[a-z0-9-]+$`),
	}
)

// fromAWS maps the requirements of a pool from EKS that have a twin on Azure, and drops the rest.
func (r *report) fromAWS(d *document, pool tree) {
	spec := at(pool, "spec.template.spec")
	if ref := at(spec, "nodeClassRef"); ref["group"] == awsGroup {
		ref["group"], ref["kind"] = aks.GroupVersion.Group, aks.Kind
		r.note(d, "now refers to the AKSNodeClass %v", ref["name"])
	}
	if requirements, ok := spec["requirements"].([]any); ok {
		spec["requirements"] = slices.DeleteFunc(requirements, func(item any) bool {
			req, ok := item.(tree)
			return ok && !r.mapRequirement(d, req)
		})
	}
}

// mapRequirement reports whether req stays.
func (r *report) mapRequirement(d *document, req tree) bool {
	key, _ := req["key"].(string)
	values, _, _ := unstructured.NestedStringSlice(req, "values")
	describe := func(key string, values []string) string {
		operator, _ := req["operator"].(string)
		return key + " " + operator + " [" + strings.Join(values, ", ") + "]"
	}
	name, isAWS := strings.CutPrefix(key, awsGroup+"/")
	var families []string
	for _, v := range values {
		if family := awsFamilies[v]; family != "" && !slices.Contains(families, family) {
			families = append(families, family)
		}
	}
	pattern := awsValues[cmp.Or(karpv1.NormalizedLabels[key], key)]
	switch was := describe(key, values); {
	case pattern != nil && len(values) > 0 && !slices.ContainsFunc(values, func(v string) bool { return !pattern.MatchString(v) }),
		strings.HasPrefix(key, "topology.k8s.aws/"):
		r.note(d, "dropped %s: those values are AWS's, so name Azure's if the pool needs them", was)
	case !isAWS:
		return true
	case awsTwins[name] != "":
		req["key"] = awsTwins[name]
		r.note(d, "%s became %s", key, req["key"])
		return true
	case name == "instance-category" && len(families) > 0:
		req["key"], req["values"] = aks.LabelSKUFamily, families
		if least, ok := req["minValues"].(int64); ok {
			req["minValues"] = min(least, int64(len(families)))
		}
		r.note(d, "%s became %s, the nearest families", was, describe(aks.LabelSKUFamily, families))
		return true
	case awsNearest[name] != "":
		r.note(d, "dropped %s: the nearest key is %s, whose values differ", was, awsNearest[name])
	default:
		r.note(d, "dropped %s: Azure has nothing like it", was)
	}
	return false
}

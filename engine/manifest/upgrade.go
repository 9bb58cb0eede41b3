package manifest

import (
	"bytes"
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/engine/apis/aks"
	"github.com/joiner-aks/joiner/engine/cluster"
)

// upgrade rewrites pools, claims and node classes as today's versions, in place. It returns
// docs without those that it refused, and with the node classes that it had to make.
func (r *report) upgrade(docs []*document, live *cluster.Snapshot) (out []*document) {
	classes := map[string]*document{}
	for _, class := range live.Classes {
		data, _ := json.Marshal(class) // it was read from JSON
		classes[class.Name] = &document{data: data}
	}
	for _, d := range docs {
		if d.Kind == aks.Kind && r.decode(d, new(tree)) {
			r.upgradeClass(d)
			classes[d.Metadata.Name] = d
		}
	}
	for _, d := range docs {
		switch d.Kind {
		case "NodeClaim":
			upgradeClaim(d)
		case "NodePool", "Provisioner":
			// Any decoding finds a key that is given twice, which d.tree would hide.
			var shape any = new(tree)
			if d.Kind == "Provisioner" {
				shape = new(provisioner)
			}
			if !r.decode(d, shape) {
				continue
			}
			pool := d.tree()
			var kubelet tree
			if old, ok := shape.(*provisioner); ok {
				kubelet = r.fromProvisioner(d, old, pool)
			} else if d.APIVersion == karpenterV1beta1 {
				kubelet = r.fromV1beta1(d, pool)
			}
			if d.APIVersion != karpenterV1 || live.Pools.Get(d.Metadata.Name) == nil { // or else the cluster's copy has the rest
				r.completePool(d, pool)
			}
			if len(kubelet) > 0 {
				out = append(out, r.classFor(d, pool, kubelet, classes))
			}
			if d.APIVersion != karpenterV1 {
				pool["apiVersion"], pool["kind"] = karpenterV1, "NodePool"
				forgetServer(pool)
			}
			d.setTree(pool)
		}
		out = append(out, d)
	}
	return out
}

// forgetServer drops what was true only of the stored object of the older version.
func forgetServer(obj tree) {
	delete(obj, "status")
	meta := at(obj, "metadata")
	for _, key := range []string{"uid", "resourceVersion", "generation", "creationTimestamp", "managedFields"} {
		delete(meta, key)
	}
	annotations, _ := meta["annotations"].(tree)
	maps.DeleteFunc(annotations, func(key string, _ any) bool {
		return key == corev1.LastAppliedConfigAnnotation || strings.HasPrefix(key, "karpenter.") && strings.Contains(key, "-hash")
	})
	if len(annotations) == 0 {
		delete(meta, "annotations")
	}
}

func (r *report) upgradeClass(d *document) {
	if d.APIVersion == aks.GroupVersion.String() {
		return
	}
	class := d.tree()
	class["apiVersion"] = aks.GroupVersion.String()
	if spec := at(class, "spec"); spec["imageVersion"] != nil {
		r.note(d, "dropped spec.imageVersion: a node class no longer pins an image")
		delete(spec, "imageVersion")
	}
	forgetServer(class)
	d.setTree(class)
}

func upgradeClaim(d *document) {
	if d.APIVersion == karpenterV1beta1 {
		claim := d.tree()
		claim["apiVersion"] = karpenterV1
		spec := at(claim, "spec")
		delete(spec, "kubelet")
		fallback(spec, "expireAfter", karpv1.Never) // it was the pool's to say
		completeRef(at(spec, "nodeClassRef"))
		d.setTree(claim)
	}
}

// completeRef reports whether a reference to a node class lacked anything.
func completeRef(ref tree) bool {
	if apiVersion, ok := ref["apiVersion"].(string); ok {
		group, _, _ := strings.Cut(apiVersion, "/")
		fallback(ref, "group", group)
		delete(ref, "apiVersion")
	}
	if kind := ref["kind"]; kind == "EC2NodeClass" || kind == "AWSNodeTemplate" {
		fallback(ref, "group", awsGroup)
	}
	lacked := []bool{fallback(ref, "group", aks.GroupVersion.Group), fallback(ref, "kind", aks.Kind), fallback(ref, "name", "default")}
	return slices.Contains(lacked, true)
}

// completePool fills in what v1 demands and guides leave out, where only one value makes sense.
func (r *report) completePool(d *document, pool tree) {
	var lacked []string
	spec := at(pool, "spec.template.spec")
	if completeRef(at(spec, "nodeClassRef")) {
		lacked = append(lacked, "spec.template.spec.nodeClassRef with group, kind and name")
	}
	if fallback(spec, "requirements", []any{}) {
		lacked = append(lacked, "spec.template.spec.requirements")
	}
	if disruption, ok := at(pool, "spec")["disruption"].(tree); ok && fallback(disruption, "consolidateAfter", "0s") {
		lacked = append(lacked, "spec.disruption.consolidateAfter")
	}
	if len(lacked) > 0 && d.APIVersion == karpenterV1 {
		r.note(d, "filled in what an API server would insist on: %s", strings.Join(lacked, "; "))
	}
}

// fromV1beta1 returns the kubelet settings, which pools no longer hold.
func (r *report) fromV1beta1(d *document, pool tree) (kubelet tree) {
	spec, disruption := at(pool, "spec.template.spec"), at(pool, "spec.disruption")
	move(disruption, "expireAfter", pool, "spec.template.spec", "expireAfter")
	if spec["expireAfter"] != karpv1.Never {
		r.note(d, "in v1, nodes expire after %v whatever the disruption budgets say", cmp.Or(spec["expireAfter"], "720h"))
	}
	if policy := disruption["consolidationPolicy"]; policy == nil || policy == "WhenUnderutilized" {
		disruption["consolidationPolicy"] = string(karpv1.ConsolidationPolicyWhenEmptyOrUnderutilized)
	}
	kubelet, _ = spec["kubelet"].(tree)
	delete(spec, "kubelet")
	delete(spec, "resources")
	return kubelet
}

// classFor moves a pool's kubelet settings to a copy of its node class, which other pools may share.
func (r *report) classFor(d *document, pool, kubelet tree, classes map[string]*document) *document {
	ref, spec := at(pool, "spec.template.spec.nodeClassRef"), tree{}
	base, _ := ref["name"].(string)
	if class := classes[base]; class != nil {
		spec = at(class.tree(), "spec")
	} else {
		r.note(d, "AKSNodeClass %s was not found, so the class made for this pool has none of its settings", base)
	}
	name := base + "-" + d.Metadata.Name
	for classes[name] != nil {
		name += "-kubelet"
	}
	ref["name"] = name
	known := schemas()[aks.Kind].Properties["spec"].Properties["kubelet"].Properties
	for _, key := range slices.Sorted(maps.Keys(kubelet)) {
		if _, ok := known[key]; ok {
			at(spec, "kubelet")[key] = kubelet[key]
		} else if key == "maxPods" {
			spec[key] = kubelet[key]
		} else {
			r.note(d, "dropped the kubelet setting %s, which an AKSNodeClass does not have", key)
		}
	}
	r.note(d, "its kubelet settings moved to the new AKSNodeClass %s", name)
	classes[name] = newClass(d, name, spec)
	return classes[name]
}

// oldKeys maps the labels, annotations and taints that v1 no longer reads to their successors.
var oldKeys = [][2]string{
	{"karpenter.sh/provisioner-name", karpv1.NodePoolLabelKey},
	{"karpenter.sh/do-not-evict", karpv1.DoNotDisruptAnnotationKey},
	{"karpenter.sh/do-not-consolidate", karpv1.DoNotDisruptAnnotationKey},
	{"karpenter.sh/disruption", karpv1.DisruptedTaintKey},
}

func (r *report) noteOldKeys(d *document) {
	if !bytes.Contains(d.data, []byte(`"karpenter.sh/`)) {
		return
	}
	for _, key := range oldKeys {
		if bytes.Contains(d.data, []byte(`"`+key[0]+`"`)) {
			r.notef("%s: %s no longer has any effect; `joiner convert` rewrites it as %s", d.file, key[0], key[1])
		}
	}
}

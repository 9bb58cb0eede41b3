package plan

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"

	"github.com/joiner-aks/joiner/engine/cluster"
)

// diskDriver attaches Azure disks, of which a size takes a fixed number.
const (
	diskDriver       = "disk.csi.azure.com"
	inTreeDiskDriver = "kubernetes.io/azure-disk"
)

// volumes is what a pod's claims ask of a node.
type volumes struct {
	selection selection
	// drivers names the CSI driver of each claim that has one.
	drivers []string
	// problem says why no node will do, or is empty.
	problem string
}

func (v *volumes) count(driver string) (n int) {
	for _, d := range v.drivers {
		if d == driver {
			n++
		}
	}
	return n
}

// freedom grows with the number of places that the volumes allow.
func (v *volumes) freedom() (n int) {
	for _, term := range v.selection {
		if len(term) == 0 {
			return math.MaxInt32
		}
		n += len(term[0].values)
	}
	return n
}

func (p *Planner) volumesOf(pod *cluster.Pod) volumes {
	v := volumes{selection: anyNode}
	for i, name := range pod.Claims {
		if slices.Contains(pod.Claims[:i], name) {
			continue
		}
		where, driver, problem := p.volume(pod.Namespace, name)
		if problem != "" {
			return volumes{selection: anyNode, problem: fmt.Sprintf("its PersistentVolumeClaim %s %s", name, problem)}
		}
		v.selection = v.selection.and(where)
		if driver != "" {
			v.drivers = append(v.drivers, driver)
		}
	}
	return v
}

func (p *Planner) volume(namespace, name string) (where selection, driver, problem string) {
	claim := p.Snapshot.VolumeClaims.In(namespace, name)
	switch {
	case claim == nil:
		return nil, "", "does not exist"
	case claim.DeletionTimestamp != nil:
		return nil, "", "is being deleted"
	case claim.Status.Phase == corev1.ClaimLost:
		return nil, "", "has lost its volume"
	case claim.Spec.VolumeName == "":
		return p.futureVolume(claim)
	}
	pv := p.Snapshot.Volumes.Get(claim.Spec.VolumeName)
	if pv == nil || pv.DeletionTimestamp != nil {
		return nil, "", fmt.Sprintf("is bound to volume %s, which is gone or going", claim.Spec.VolumeName)
	}
	where = anyNode
	if a := pv.Spec.NodeAffinity; a != nil && a.Required != nil {
		where = selectionOf(a.Required.NodeSelectorTerms...)
	}
	if pv.Spec.CSI != nil {
		driver = pv.Spec.CSI.Driver
	} else if pv.Spec.AzureDisk != nil {
		driver = diskDriver
	}
	return where, driver, ""
}

// futureVolume reads the StorageClass of a claim that is not bound yet.
func (p *Planner) futureVolume(claim *corev1.PersistentVolumeClaim) (where selection, driver, problem string) {
	var class *storagev1.StorageClass
	name := claim.Spec.StorageClassName
	for _, c := range p.Snapshot.StorageClasses {
		if name != nil && c.Name == *name || name == nil && c.Annotations["storageclass.kubernetes.io/is-default-class"] == "true" {
			class = c
		}
	}
	switch {
	case class == nil && name != nil && *name != "":
		return nil, "", fmt.Sprintf("names StorageClass %s, which does not exist", *name)
	case class == nil:
		return nil, "", "is not bound and has no StorageClass"
	case *cmp.Or(class.VolumeBindingMode, new(storagev1.VolumeBindingImmediate)) == storagev1.VolumeBindingImmediate:
		return nil, "", "is not bound yet, so its zone is unknown"
	}
	for _, t := range class.AllowedTopologies {
		var term []requirement
		for _, e := range t.MatchLabelExpressions {
			term = append(term, newRequirement(e.Key, corev1.NodeSelectorOpIn, e.Values...))
		}
		where = append(where, term)
	}
	if where == nil {
		where = anyNode
	}
	if class.Provisioner == inTreeDiskDriver {
		return where, diskDriver, ""
	}
	return where, class.Provisioner, ""
}

// spareSlots is how many more volumes of a driver the host attaches, if that is limited.
func (p *Planner) spareSlots(h *host, driver string) (spare int, limited bool) {
	slots, limited := h.DiskSlots[driver]
	if !limited && driver == diskDriver && h.size != nil {
		slots, limited = h.size.MaxDataDisks, true
	}
	if limited && h.disks == nil {
		h.disks = map[string]int{}
		seen := map[[2]string]bool{}
		for _, pod := range h.Pods {
			for _, name := range pod.Claims {
				if id := [2]string{pod.Namespace, name}; !seen[id] {
					_, d, _ := p.volume(pod.Namespace, name)
					seen[id] = true
					h.disks[d]++
				}
			}
		}
	}
	return slots - h.disks[driver], limited
}

package manifest

import (
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const defaultClassAnnotation = "storageclass.kubernetes.io/is-default-class"

// aksStorageClasses maps the storage classes that every AKS cluster has to their drivers.
var aksStorageClasses = map[string]string{
	"default": diskDriver, "managed": diskDriver, "managed-premium": diskDriver, "managed-csi": diskDriver, "managed-csi-premium": diskDriver,
	"azurefile": fileDriver, "azurefile-premium": fileDriver, "azurefile-csi": fileDriver, "azurefile-csi-premium": fileDriver,
}

const (
	diskDriver = "disk.csi.azure.com"
	fileDriver = "file.csi.azure.com"
)

// addClaim stores a claim. One that is bound in the cluster stays bound, as it does under apply.
func (l *loader) addClaim(claim *corev1.PersistentVolumeClaim) {
	l.claims[podKey{claim.Namespace, claim.Name}] = true
	if claim.Spec.VolumeName == "" {
		if l.live.VolumeClaims.In(claim.Namespace, claim.Name) != nil {
			return
		}
		claim.Spec.StorageClassName = l.storageClass(claim.Spec.StorageClassName)
	}
	l.state.Put(claim)
}

// storageClass resolves the default class. Files seldom hold the classes that AKS itself
// installs, so without a cluster those are assumed.
func (l *loader) storageClass(name *string) *string {
	if name == nil {
		name = new("default")
		for _, class := range l.base.StorageClasses {
			if class.Annotations[defaultClassAnnotation] == "true" {
				name = &class.Name
			}
		}
	}
	if driver := aksStorageClasses[*name]; driver != "" && !l.assumed[*name] &&
		len(l.live.StorageClasses) == 0 && l.base.StorageClasses.Get(*name) == nil {
		l.notef("StorageClass %s is not in the input; assumed the one that AKS installs", *name)
		l.state.Put(&storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{Name: *name}, Provisioner: driver,
			VolumeBindingMode: new(storagev1.VolumeBindingWaitForFirstConsumer)})
		l.assumed[*name] = true
	}
	return name
}

// ensureClaim makes the claim that a controller would make of a template, unless it exists.
func (l *loader) ensureClaim(namespace, name string, spec *corev1.PersistentVolumeClaimSpec) {
	if !l.claims[podKey{namespace, name}] {
		l.addClaim(&corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}, Spec: *spec})
	}
}

// addEphemeralClaims makes and names the claims of the generic ephemeral volumes of a pod called name.
func (l *loader) addEphemeralClaims(name string, pod *corev1.Pod) (claims []string) {
	for _, v := range pod.Spec.Volumes {
		if v.Ephemeral != nil && v.Ephemeral.VolumeClaimTemplate != nil {
			claims = append(claims, name+"-"+v.Name)
			l.ensureClaim(pod.Namespace, name+"-"+v.Name, &v.Ephemeral.VolumeClaimTemplate.Spec)
		}
	}
	return claims
}

package azure

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"
	corev1 "k8s.io/api/core/v1"

	"github.com/joiner-aks/joiner/engine/apis/aks"
)

// labelGeneration is no label of a node. It only matches images to sizes.
const labelGeneration = "karpenter.azure.com/sku-hyperv-generation"

const (
	ubuntuGallery     = "AKSUbuntu-38d80f77-467a-481f-a8d4-09b6d4220bd2"
	azureLinuxGallery = "AKSAzureLinux-f7c7cda5-1c9a-4bdc-a222-9614c968580b"
)

// family is a Linux release. Its definitions are named prefix, variant, suffix.
type family struct{ osSKU, gallery, prefix, suffix string }

func familyOf(spec *aks.Spec) family {
	switch {
	case spec.ImageFamily == aks.AzureLinux:
		return family{"AzureLinux3", azureLinuxGallery, "V3", ""}
	// Karpenter keeps plain Ubuntu on 22.04 under Trusted Launch. Moving would drift its nodes.
	case spec.ImageFamily == aks.Ubuntu2204, spec.ImageFamily != aks.Ubuntu2404 && spec.TrustsLaunch():
		return family{aks.Ubuntu2204, ubuntuGallery, "2204", "containerd"}
	}
	return family{aks.Ubuntu2404, ubuntuGallery, "2404", "containerd"}
}

type variant struct{ name, arch, generation string }

func (v variant) definition(f family) string { return f.prefix + v.name + f.suffix }

func (v variant) image(f family, version string) aks.Image {
	return aks.Image{
		ID: fmt.Sprintf("/CommunityGalleries/%s/images/%s/versions/%s", f.gallery, v.definition(f), version),
		Requirements: []corev1.NodeSelectorRequirement{
			{Key: corev1.LabelArchStable, Operator: corev1.NodeSelectorOpIn, Values: []string{v.arch}},
			{Key: labelGeneration, Operator: corev1.NodeSelectorOpIn, Values: []string{v.generation}},
		},
	}
}

// variantsOf is in order of preference.
func variantsOf(spec *aks.Spec) []variant {
	if spec.TrustsLaunch() {
		return []variant{{"gen2TL", "amd64", "2"}}
	}
	return []variant{{"gen2", "amd64", "2"}, {"", "amd64", "1"}, {"gen2arm64", "arm64", "2"}}
}

// imagesOf returns the images of a valid class, or else why it has none.
func (p *Provider) imagesOf(ctx context.Context, class *aks.AKSNodeClass) (images []aks.Image, fault string, err error) {
	f, pin := familyOf(&class.Spec), class.Annotations[aks.ImageVersionAnnotation]
	minAge, _ := class.ImageMinAge()
	for _, v := range variantsOf(&class.Spec) {
		versions, err := p.imageVersions(ctx, f.gallery, v.definition(f))
		if err != nil {
			return nil, "", err
		}
		if version := chooseVersion(versions, pin, time.Now().Add(-minAge)); version != "" {
			images = append(images, v.image(f, version))
		}
	}
	switch {
	case len(images) > 0:
	case pin != "":
		fault = fmt.Sprintf("%s has no image version %s in %s; change the annotation %s", f.osSKU, pin, p.region, aks.ImageVersionAnnotation)
	case minAge > 0:
		fault = fmt.Sprintf("%s has no image older than %s in %s; change the annotation %s", f.osSKU, class.Annotations[aks.ImageMinAgeAnnotation], p.region, aks.ImageMinAgeAnnotation)
	default:
		fault = fmt.Sprintf("%s has no public image for this class in %s", f.osSKU, p.region)
	}
	return images, fault, nil
}

func (p *Provider) imageVersions(ctx context.Context, gallery, definition string) ([]*armcompute.CommunityGalleryImageVersion, error) {
	// AKS publishes about weekly. The emulator publishes while someone watches.
	life := 30 * time.Minute
	if p.opts.Emulator != "" {
		life = time.Millisecond
	}
	return p.images.get(ctx, definition, life, func() ([]*armcompute.CommunityGalleryImageVersion, error) {
		versions, err := collect(ctx, p.galleries.NewListPager(p.region, gallery, definition, nil),
			func(page armcompute.CommunityGalleryImageVersionsClientListResponse) []*armcompute.CommunityGalleryImageVersion {
				return page.Value
			})
		if isNotFound(err) {
			return nil, nil
		}
		return versions, classify("list the versions of image "+definition, err)
	})
}

// chooseVersion returns the pinned version, or else the newest that was published by a time.
func chooseVersion(versions []*armcompute.CommunityGalleryImageVersion, pin string, by time.Time) (name string) {
	var newest time.Time
	for _, v := range versions {
		p := val(v.Properties)
		switch published := val(p.PublishedDate); {
		case val(p.ImageState) == armcompute.GalleryImageVersionStateSoftDeleted:
		case pin != "":
			if val(v.Name) == pin {
				return pin
			}
		case !val(p.ExcludeFromLatest) && !published.After(by) && published.After(newest):
			name, newest = val(v.Name), published
		}
	}
	return name
}

// imageFor returns the first of a class's images that a size can boot, or "".
func imageFor(images []aks.Image, h hardware) string {
	has := map[string][]string{corev1.LabelArchStable: {h.size.Arch}, labelGeneration: h.generations}
	for _, image := range images {
		if strings.HasPrefix(image.ID, "/CommunityGalleries/") && !slices.ContainsFunc(image.Requirements, func(r corev1.NodeSelectorRequirement) bool {
			return !slices.ContainsFunc(has[r.Key], func(value string) bool { return slices.Contains(r.Values, value) })
		}) {
			return image.ID
		}
	}
	return ""
}

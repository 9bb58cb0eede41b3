package emulator

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/joiner-aks/joiner/engine/catalog"
)

const ubuntuGallery = "AKSUbuntu-38d80f77-467a-481f-a8d4-09b6d4220bd2"

// galleries lists the definitions of each gallery, in lower case. All have the same versions.
var galleries = map[string][]string{
	strings.ToLower(ubuntuGallery): {
		"2404gen2containerd", "2404containerd", "2404gen2arm64containerd", "2404gen2tlcontainerd",
		"2204gen2containerd", "2204containerd", "2204gen2arm64containerd", "2204gen2tlcontainerd",
	},
	"aksazurelinux-f7c7cda5-1c9a-4bdc-a222-9614c968580b": {"v3gen2", "v3", "v3gen2arm64", "v3gen2tl"},
}

type imageVersion struct {
	Name       string `json:"name"`
	Properties struct {
		PublishedDate     time.Time `json:"publishedDate"`
		ExcludeFromLatest bool      `json:"excludeFromLatest"`
	} `json:"properties"`
}

// PublishImage adds a version, dated now, to every image, and returns its name.
// The Emulator starts with versions that are 30 and 10 days old.
func (e *Emulator) PublishImage() string {
	defer e.lock()()
	return e.publish(time.Now())
}

// WithdrawImage excludes a version from being the latest, as AKS does with a bad one.
func (e *Emulator) WithdrawImage(version string) {
	defer e.lock()()
	for i := range e.images {
		if e.images[i].Name == version {
			e.images[i].Properties.ExcludeFromLatest = true
		}
	}
}

func (e *Emulator) publish(at time.Time) string {
	v := imageVersion{Name: fmt.Sprintf("%s.%d", at.UTC().Format("200601.02"), len(e.images))}
	v.Properties.PublishedDate = at
	e.images = append(e.images, v)
	return v.Name
}

func (e *Emulator) latestUbuntu(arm64 bool) string {
	definition := "2404gen2containerd"
	if arm64 {
		definition = "2404gen2arm64containerd"
	}
	return fmt.Sprintf("/CommunityGalleries/%s/images/%s/versions/%s", ubuntuGallery, definition, e.images[len(e.images)-1].Name)
}

func (e *Emulator) listImages(r *request) (reply, *Error) {
	if !slices.Contains(galleries[r.PathValue("gallery")], r.PathValue("definition")) {
		return reply{}, notFound("communityGalleries/images", r.PathValue("definition"))
	}
	return ok(pageOf(r, e.pageSize, e.images, func(v imageVersion) imageVersion { return v }))
}

func (e *Emulator) checkImage(id string, size *catalog.Size, trustedLaunch bool) *Error {
	part := strings.Split(strings.ToLower(id), "/")
	if len(part) != 7 || part[1] != "communitygalleries" || !slices.Contains(galleries[part[2]], part[4]) ||
		!slices.ContainsFunc(e.images, func(v imageVersion) bool { return v.Name == part[6] }) {
		return errorf(http.StatusNotFound, "GalleryImageNotFound", "The gallery image %s is not available in %s.", id, e.catalog.Region)
	}
	switch definition := part[4]; {
	case strings.Contains(definition, "arm64") != (size.Arch == "arm64"):
		return invalid("Cannot create a VM of size '%s' because it does not support the CPU architecture of the image.", size.Name)
	case !strings.Contains(definition, "gen2") && !bootsGen1(size):
		return invalid("The selected VM size '%s' cannot boot Hypervisor Generation '1'.", size.Name)
	case trustedLaunch && !strings.Contains(definition, "gen2tl"):
		return invalid("Use of TrustedLaunch setting is not supported for the provided image.")
	}
	return nil
}

package azure

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/joiner-aks/joiner/engine/cloud"
)

// oldestKubernetes is the first version whose images install the kubelet and its credential
// provider from OS packages. Earlier ones need a download address for each release.
var oldestKubernetes = version.MajorMinor(1, 34)

// kubernetesVersion is what new nodes get, such as 1.34.3: the API server's, patch included.
func (p *Provider) kubernetesVersion(ctx context.Context) (string, error) {
	return p.version.get(ctx, "", 30*time.Second, func() (string, error) {
		var server struct{ GitVersion string }
		if server.GitVersion = p.opts.Set["kubernetes-version"]; server.GitVersion == "" {
			body, err := p.discovery.RESTClient().Get().AbsPath("/version").DoRaw(ctx)
			if err = cmp.Or(err, json.Unmarshal(body, &server)); err != nil {
				return "", fmt.Errorf("cannot read the API server's version: %w", err)
			}
		}
		v, err := version.ParseSemantic(server.GitVersion)
		if err != nil {
			return "", fmt.Errorf("cannot use the Kubernetes version: %w", err)
		}
		return fmt.Sprintf("%d.%d.%d", v.Major(), v.Minor(), v.Patch()), nil
	})
}

// tooOld says why nodes of a version cannot be launched, or is empty.
func tooOld(kubernetes string) string {
	if version.MustParse(kubernetes).LessThan(oldestKubernetes) {
		return fmt.Sprintf("joiner launches nodes of Kubernetes %s and later, and the cluster has %s", oldestKubernetes, kubernetes)
	}
	return ""
}

func (p *Provider) checkVersion(ctx context.Context) Finding {
	v, err := p.kubernetesVersion(ctx)
	switch {
	case err != nil:
		return fail(checkKubernetes, err.Error(), "kubectl version")
	case tooOld(v) != "":
		return fail(checkKubernetes, tooOld(v), p.az("upgrade", "--kubernetes-version "+oldestKubernetes.String()))
	}
	return pass(checkKubernetes, "new nodes get version %s", v)
}

// credentials are what a kubelet needs for its first call. They are read for each
// launch, because AKS replaces tokens every few days and can rotate the CA.
type credentials struct {
	token string
	ca    []byte
	// expires is the end of time for a token without an expiry.
	expires time.Time
}

var never = time.Date(9999, time.January, 1, 0, 0, 0, 0, time.UTC)

const codeNoToken = "NoBootstrapToken"

// credentials takes the token that lasts longest, and of those the newest.
func (p *Provider) credentials(ctx context.Context) (best credentials, err error) {
	var secrets corev1.SecretList
	var ca corev1.ConfigMap
	if err := errors.Join(
		p.opts.Client.List(ctx, &secrets, client.InNamespace(metav1.NamespaceSystem), client.MatchingFields{"type": string(corev1.SecretTypeBootstrapToken)}),
		p.opts.Client.Get(ctx, client.ObjectKey{Namespace: metav1.NamespaceSystem, Name: "kube-root-ca.crt"}, &ca),
	); apierrors.IsForbidden(err) {
		return best, refused("Forbidden", "cannot read the bootstrap token and the CA: %v", err)
	} else if err != nil {
		return best, fmt.Errorf("cannot read the bootstrap token and the CA: %w", err)
	}
	var created time.Time
	for _, s := range secrets.Items {
		id, secret, expires := string(s.Data["token-id"]), string(s.Data["token-secret"]), never
		if text := string(s.Data["expiration"]); text != "" {
			expires, _ = time.Parse(time.RFC3339, text) // the API server takes a malformed time as past, too
		}
		live := id != "" && secret != "" && string(s.Data["usage-bootstrap-authentication"]) == "true" && s.DeletionTimestamp == nil && time.Now().Before(expires)
		if live && cmp.Or(expires.Compare(best.expires), s.CreationTimestamp.Compare(created)) > 0 {
			best, created = credentials{id + "." + secret, []byte(ca.Data["ca.crt"]), expires}, s.CreationTimestamp.Time
		}
	}
	if best.token == "" {
		return best, refused(codeNoToken, "kube-system has no live bootstrap token, so a VM could not join")
	}
	return best, nil
}

func (p *Provider) checkToken(ctx context.Context) Finding {
	c, err := p.credentials(ctx)
	if e, ok := errors.AsType[*cloud.Error](err); ok && e.Code == codeNoToken {
		return fail(checkToken, e.Message, p.az("update", "--yes"))
	} else if err != nil {
		return fail(checkToken, err.Error(), "Use an identity that may list Secrets in kube-system: "+p.az("get-credentials", "--admin"))
	}
	f := pass(checkToken, "a bootstrap token is live")
	if c.expires != never {
		f.Detail += " until " + c.expires.UTC().Format(time.RFC3339)
	}
	return f
}

package controlplane

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"slices"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Admin is the user that the harness itself acts as.
const Admin = "admin"

// Admins may do anything. Each part has a name of its own, so that the audit log tells them apart.
var Admins = []string{Admin, "joiner", "karpenter", "emulator", "kubelet", "kube-scheduler", "kube-controller-manager"}

// Context is the name of the context in every kubeconfig.
const Context = "joiner-lab"

const certFile, keyFile, tokenFile = "apiserver.crt", "apiserver.key", "tokens.csv"

func (cp *ControlPlane) issueCredentials(users []string) error {
	certificate, key, err := cert.GenerateSelfSignedCertKey("127.0.0.1", nil, []string{"localhost"})
	if err != nil {
		return err
	}
	var tokens []byte
	for _, user := range slices.Concat(Admins, users) {
		token, group := rand.Text(), "lab-users"
		if slices.Contains(Admins, user) {
			group = "system:masters"
		}
		tokens = fmt.Appendf(tokens, "%s,%s,%s,%s\n", token, user, user, group)
		if err := cp.remember(user, token); err != nil {
			return err
		}
	}
	return errors.Join(cp.write(certFile, certificate), cp.write(keyFile, key), cp.write(tokenFile, tokens))
}

func (cp *ControlPlane) remember(user, token string) error {
	cp.mu.Lock()
	defer cp.mu.Unlock()
	cp.tokens[user] = token
	return clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{Context: {Server: cp.URL, CertificateAuthority: filepath.Join(cp.Dir, certFile)}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{user: {Token: token}},
		Contexts:       map[string]*clientcmdapi.Context{Context: {Cluster: Context, AuthInfo: user}},
		CurrentContext: Context,
	}, cp.Kubeconfig(user))
}

// Kubeconfig returns the path of a user's kubeconfig.
func (cp *ControlPlane) Kubeconfig(user string) string {
	return filepath.Join(cp.Dir, url.QueryEscape(user)+".kubeconfig")
}

// Config returns a user's connection. An unknown user is anonymous.
func (cp *ControlPlane) Config(user string) *rest.Config {
	cp.mu.Lock()
	defer cp.mu.Unlock()
	return &rest.Config{Host: cp.URL, BearerToken: cp.tokens[user], QPS: -1, TLSClientConfig: rest.TLSClientConfig{CAFile: filepath.Join(cp.Dir, certFile)}}
}

// ServiceAccount logs in as a service account, which it creates if need be, and returns its user name.
func (cp *ControlPlane) ServiceAccount(ctx context.Context, namespace, name string) (user string, err error) {
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}
	if err := cp.Client.Create(ctx, account); client.IgnoreAlreadyExists(err) != nil {
		return "", err
	}
	request := &authenticationv1.TokenRequest{}
	if err := cp.Client.SubResource("token").Create(ctx, account, request); err != nil {
		return "", err
	}
	user = "system:serviceaccount:" + namespace + ":" + name
	return user, cp.remember(user, request.Status.Token)
}

// Grant binds a ClusterRole to a user.
func (cp *ControlPlane) Grant(ctx context.Context, user, clusterRole string) error {
	return cp.Client.Create(ctx, &rbacv1.ClusterRoleBinding{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "lab-"},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: user}},
		RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: clusterRole},
	})
}

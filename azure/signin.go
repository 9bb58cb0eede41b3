package azure

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/arm"
	azcloud "github.com/Azure/azure-sdk-for-go/sdk/azcore/cloud"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/containerservice/armcontainerservice/v9"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v8"
)

// tryTimeout bounds one try of a request, because the SDK would wait for ever on a dead connection.
const tryTimeout = time.Minute

func (o *Options) clientOptions(env environment) azcore.ClientOptions {
	options := azcore.ClientOptions{
		Cloud: env.config, InsecureAllowCredentialWithHTTP: o.Emulator != "",
		Telemetry: policy.TelemetryOptions{ApplicationID: "joiner"},
	}
	if o.Transport != nil {
		options.Transport = &http.Client{Transport: o.Transport}
	}
	return options
}

// principal is who is signed in, from the claims of the access token.
type principal struct {
	Tenant   string `json:"tid"`
	ObjectID string `json:"oid"`
}

// session is a sign-in, and the clients that share its rate limits.
type session struct {
	environment
	principal
	credential azcore.TokenCredential
	options    *arm.ClientOptions
	throttle   *throttle

	clusters       *armcontainerservice.ManagedClustersClient
	skus           *armcompute.ResourceSKUsClient
	usages         *armcompute.UsageClient
	galleries      *armcompute.CommunityGalleryImageVersionsClient
	vms            *armcompute.VirtualMachinesClient
	extensions     *armcompute.VirtualMachineExtensionsClient
	nics           *armnetwork.InterfacesClient
	vnets          *armnetwork.VirtualNetworksClient
	subnets        *armnetwork.SubnetsClient
	securityGroups *armnetwork.SecurityGroupsClient
	loadBalancers  *armnetwork.LoadBalancersClient
}

func signIn(ctx context.Context, o *Options, subscription, region string) (*session, error) {
	s := &session{environment: o.environment(region), throttle: newThrottle(o.log()), credential: emulatorCredential{}}
	s.options = &arm.ClientOptions{ClientOptions: o.clientOptions(s.environment), DisableRPRegistration: true}
	if o.Emulator == "" {
		chain, err := azidentity.NewDefaultAzureCredential(&azidentity.DefaultAzureCredentialOptions{ClientOptions: s.options.ClientOptions})
		if err != nil {
			return nil, err
		}
		s.credential = &sharedCredential{inner: chain, tokens: memo[azcore.AccessToken]{log: o.log()}}
	}
	s.options.PerRetryPolicies = []policy.Policy{s.throttle}
	token, err := s.credential.GetToken(ctx, policy.TokenRequestOptions{Scopes: []string{s.config.Services[azcloud.ResourceManager].Audience + "/.default"}})
	if err != nil {
		return nil, err
	}
	// An access token is opaque by contract. If it stops being a JWT, the tenant has an override.
	if parts := strings.Split(token.Token, "."); len(parts) == 3 {
		claims, _ := base64.RawURLEncoding.DecodeString(parts[1])
		_ = json.Unmarshal(claims, &s.principal)
	}
	return s, errors.Join(
		open(s, subscription, &s.clusters, armcontainerservice.NewManagedClustersClient),
		open(s, subscription, &s.skus, armcompute.NewResourceSKUsClient),
		open(s, subscription, &s.usages, armcompute.NewUsageClient),
		open(s, subscription, &s.galleries, armcompute.NewCommunityGalleryImageVersionsClient),
		open(s, subscription, &s.vms, armcompute.NewVirtualMachinesClient),
		open(s, subscription, &s.extensions, armcompute.NewVirtualMachineExtensionsClient),
		open(s, subscription, &s.nics, armnetwork.NewInterfacesClient),
		open(s, subscription, &s.vnets, armnetwork.NewVirtualNetworksClient),
		open(s, subscription, &s.subnets, armnetwork.NewSubnetsClient),
		open(s, subscription, &s.securityGroups, armnetwork.NewSecurityGroupsClient),
		open(s, subscription, &s.loadBalancers, armnetwork.NewLoadBalancersClient),
	)
}

func open[C any](s *session, subscription string, into **C, build func(string, azcore.TokenCredential, *arm.ClientOptions) (*C, error)) (err error) {
	*into, err = build(subscription, s.credential, s.options)
	return err
}

// sharedCredential spares the Azure CLI, which takes a second a call, one call for each client.
type sharedCredential struct {
	inner  azcore.TokenCredential
	tokens memo[azcore.AccessToken]
}

func (c *sharedCredential) GetToken(ctx context.Context, o policy.TokenRequestOptions) (azcore.AccessToken, error) {
	load := func() (azcore.AccessToken, error) { return c.inner.GetToken(ctx, o) }
	token, err := c.tokens.get(ctx, o.TenantID+o.Claims, time.Minute, load)
	if err == nil && !time.Now().Before(token.ExpiresOn) {
		return load() // the last good token can stand in no longer
	}
	return token, err
}

type emulatorCredential struct{}

func (emulatorCredential) GetToken(context.Context, policy.TokenRequestOptions) (azcore.AccessToken, error) {
	claims := base64.RawURLEncoding.EncodeToString([]byte(`{"tid":"emulated-tenant","oid":"emulated-user"}`))
	return azcore.AccessToken{Token: "none." + claims + ".none", ExpiresOn: time.Now().Add(24 * time.Hour)}, nil
}

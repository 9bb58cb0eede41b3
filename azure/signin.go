package azure

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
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

// environment is one of Azure's clouds.
type environment struct {
	config azcloud.Configuration
	// prices is empty where the Retail Prices API does not give the cloud's own.
	prices string
	// registry and packages are where a node gets its sandbox image and Azure CNI.
	registry, packages string
}

var clouds = map[string]environment{
	"public": {azcloud.AzurePublic, "https://prices.azure.com", "mcr.microsoft.com", "https://packages.aks.azure.com"},
	"usgov":  {azcloud.AzureGovernment, "", "mcr.microsoft.com", "https://packages.aks.azure.com"},
	"china":  {azcloud.AzureChina, "", "mcr.azure.cn", "https://mirror.azk8s.cn"},
}

func (o *Options) environment(region string) environment {
	name := "public"
	if strings.HasPrefix(region, "china") {
		name = "china"
	} else if strings.HasPrefix(region, "usgov") || strings.HasPrefix(region, "usdod") {
		name = "usgov"
	}
	env := clouds[cmp.Or(o.Cloud, name)]
	if o.Emulator != "" {
		env.prices = strings.TrimSuffix(o.Emulator, "/")
		env.config = azcloud.Configuration{Services: map[azcloud.ServiceName]azcloud.ServiceConfiguration{
			azcloud.ResourceManager: {Endpoint: o.Emulator, Audience: o.Emulator},
		}}
	}
	return env
}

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
		s.credential = &sharedCredential{inner: chain}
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
	return c.tokens.get(ctx, o.TenantID+o.Claims, time.Minute, func() (azcore.AccessToken, error) { return c.inner.GetToken(ctx, o) })
}

type emulatorCredential struct{}

func (emulatorCredential) GetToken(context.Context, policy.TokenRequestOptions) (azcore.AccessToken, error) {
	claims := base64.RawURLEncoding.EncodeToString([]byte(`{"tid":"emulated-tenant","oid":"emulated-user"}`))
	return azcore.AccessToken{Token: "none." + claims + ".none", ExpiresOn: time.Now().Add(24 * time.Hour)}, nil
}

// parseID reads the ID of a resource of one type.
func parseID(id, resourceType string) (*arm.ResourceID, error) {
	parsed, err := arm.ParseResourceID(id)
	if err != nil || !strings.EqualFold(parsed.ResourceType.String(), resourceType) {
		return nil, fmt.Errorf("%q is not the resource ID of one of %s", id, resourceType)
	}
	return parsed, nil
}

package azure

import (
	"cmp"
	"strings"

	azcloud "github.com/Azure/azure-sdk-for-go/sdk/azcore/cloud"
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

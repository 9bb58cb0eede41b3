// Package azure is the cloud behind the engine: it signs in, discovers an AKS cluster, keeps
// the catalogue fresh, and makes and removes VMs. It decides nothing about which nodes to have.
package azure

import (
	"fmt"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/joiner-aks/joiner/engine/catalog"
)

// Options say how to reach a cluster and its Azure.
type Options struct {
	// Client and Config reach the cluster, which is only read.
	Client client.Reader
	Config *rest.Config
	// Store is filled, and kept fresh by Run.
	Store *catalog.Store
	// Log may be nil.
	Log *slog.Logger

	// Emulator is the URL of an emulated Azure on loopback. With it no real credential is used.
	Emulator string
	// Transport replaces the network.
	Transport http.RoundTripper
	// CacheDir keeps prices between runs. Empty keeps none.
	CacheDir string

	// Cluster is the managed cluster's resource ID, and Cloud is public, usgov or china.
	// Both are discovered when empty.
	Cluster, Cloud string
	// Set overrides discovered settings by name. See Provider.Settings.
	Set map[string]string
}

// AddFlags adds the flags that fill o, and points CacheDir at the user's cache directory.
func (o *Options) AddFlags(flags *pflag.FlagSet) {
	if dir, err := os.UserCacheDir(); err == nil {
		o.CacheDir = filepath.Join(dir, "joiner")
	}
	flags.StringVar(&o.Emulator, "emulator", "", "use the emulated Azure at this loopback `URL` (see joiner emulate)")
	flags.StringVar(&o.Cluster, "azure-cluster", "", "resource `ID` of the AKS cluster (default: discovered)")
	flags.StringVar(&o.Cloud, "azure-cloud", "", "`cloud`: public, usgov or china (default: from the region)")
	flags.StringToStringVar(&o.Set, "azure-set", nil, "override a discovered setting, as `name=value`; joiner doctor --settings lists them")
}

// IsLoopback reports whether host is one on which an emulator, or the API server behind it, may listen.
func IsLoopback(host string) bool { return host == "localhost" || net.ParseIP(host).IsLoopback() }

// Validate checks what a user typed.
func (o *Options) Validate() error {
	if o.Emulator != "" {
		u, err := url.Parse(o.Emulator)
		if err != nil || u.Scheme != "http" || !IsLoopback(u.Hostname()) {
			return fmt.Errorf("--emulator %q is not a loopback address such as http://127.0.0.1:8443", o.Emulator)
		}
	}
	if _, ok := clouds[o.Cloud]; o.Cloud != "" && !ok {
		return fmt.Errorf("--azure-cloud %q is not one of %s", o.Cloud, strings.Join(slices.Sorted(maps.Keys(clouds)), ", "))
	}
	if o.Cluster != "" {
		if _, err := parseID(o.Cluster, "Microsoft.ContainerService/managedClusters"); err != nil {
			return fmt.Errorf("--azure-cluster: %w\nFind it with `az aks show -g GROUP -n NAME --query id -o tsv`", err)
		}
	}
	known := new(settings).byName()
	for name := range o.Set {
		if known[name] == nil {
			return fmt.Errorf("--azure-set: there is no setting %q; use one of %s", name, strings.Join(slices.Sorted(maps.Keys(known)), ", "))
		}
	}
	return nil
}

func (o *Options) log() *slog.Logger {
	if o.Log == nil {
		return slog.New(slog.DiscardHandler)
	}
	return o.Log
}

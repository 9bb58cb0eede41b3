package azure

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/Azure/agentbaker/aks-node-controller/parser"
	"github.com/Azure/agentbaker/aks-node-controller/pkg/nodeconfigutils"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/joiner-aks/joiner/azure/emulator"
	"github.com/joiner-aks/joiner/engine/apis/aks"
)

func notReady(class *aks.AKSNodeClass) string {
	if ready := meta.FindStatusCondition(class.Status.Conditions, aks.ConditionReady); ready.Status != metav1.ConditionTrue {
		return ready.Message
	}
	return ""
}

// wholeSpec gives every field a value that is not its default.
func (w *world) wholeSpec() (spec aks.Spec) {
	data, err := os.ReadFile("testdata/whole-spec.yaml")
	w.must(err)
	w.must(yaml.UnmarshalStrict(data, &spec))
	spec.VNETSubnetID = emulator.SubnetID("apps")
	w.azure.SetSubnet("apps", 1024)
	return spec
}

// leaves visits each field under v that holds no further fields.
func leaves(v reflect.Value, path string, visit func(string, reflect.Value)) {
	switch inner := reflect.Indirect(v); {
	case inner.Kind() == reflect.Struct && inner.Type() != reflect.TypeFor[metav1.Duration]():
		for i := range inner.NumField() {
			leaves(inner.Field(i), path+"."+inner.Type().Field(i).Name, visit)
		}
	case v.Type() == reflect.TypeFor[[]aks.DNSZone]() && v.Len() > 0:
		leaves(v.Index(0), path, visit)
	default:
		visit(path, v)
	}
}

// A field that is added to the API and not to the launch fails here.
func TestEveryClassFieldTakesEffectOrMakesTheClassNotReady(t *testing.T) {
	connected(t, func(w *world) {
		w.azure.SetTiming(emulator.Timing{})
		serial := 0
		outcome := func(spec aks.Spec) string {
			serial++
			req := w.request(fmt.Sprint("n", serial), onDemand(gpu), spec)
			if why := notReady(req.Class); why != "" {
				return why
			}
			vm, _ := w.boot(req)
			sent := w.sent(vm)
			sent.OSProfile.CustomData = nil
			config, _ := nodeconfigutils.MarshalConfigurationV1(vm.Config)
			request, _ := json.Marshal(sent)
			return strings.NewReplacer(vm.Name, "", `"`+req.Claim.Name+`"`, "").Replace(fmt.Sprintf("%s %s %q", config, request, vm.Tags))
		}
		spec := w.wholeSpec()
		whole := outcome(spec)
		if again := outcome(spec); !strings.Contains(whole, "kubelet_flags") || again != whole {
			w.Fatalf("two launches of one class differ, or it is not ready:\n%s\n%s", whole, again)
		}
		leaves(reflect.ValueOf(&spec), "spec", func(path string, field reflect.Value) {
			saved := reflect.ValueOf(field.Interface())
			defer field.Set(saved)
			if path == "spec.FIPSMode" {
				field.SetString(aks.FIPS)
			} else if field.SetZero(); saved.IsZero() {
				w.Errorf("%s is missing from testdata/whole-spec.yaml", path)
			}
			if outcome(spec) == whole {
				w.Errorf("%s has no effect", path)
			}
		})
	})
}

// The image's own parser says what its scripts would see. Its command is never started.
func TestTheNodesScriptsGetWhatWasMeant(t *testing.T) {
	t.Setenv("PATH", "") // the parser would ask containerd for its version
	connected(t, func(w *world) {
		vm, _ := w.boot(w.request("a", onDemand(gpu), w.wholeSpec()))
		cmd, err := parser.BuildCSECmd(w.ctx, vm.Config, nil)
		w.must(err)
		env := map[string]string{}
		for _, pair := range cmd.Env {
			name, value, _ := strings.Cut(pair, "=")
			env[name] = value
		}
		for _, name := range []string{"SYSCTL_CONTENT", "LOCALDNS_COREFILE_BASE", "KUBE_CA_CRT"} {
			decoded, err := base64.StdEncoding.DecodeString(env[name])
			w.must(err)
			env[name] = string(decoded)
		}
		for name, parts := range map[string][]string{
			"API_SERVER_NAME": {emulator.APIServerName}, "TLS_BOOTSTRAP_TOKEN": {demoToken}, "KUBE_CA_CRT": {"BEGIN CERTIFICATE"},
			"KUBERNETES_VERSION": {"1.34.3"}, "NEEDS_CGROUPV2": {"true"}, "NETWORK_PLUGIN": {"none"}, "SUBNET": {"apps"}, "VM_TYPE": {"standard"},
			"USER_ASSIGNED_IDENTITY_ID": {emulator.KubeletClientID}, "SWAP_FILE_SIZE_MB": {"2048"}, "THP_ENABLED": {"madvise"},
			"ARTIFACT_STREAMING_ENABLED": {"true"}, "SHOULD_ENABLE_LOCALDNS": {"true"}, "GPU_NODE": {"false"},
			"KUBELET_FLAGS":          {"--kube-reserved=cpu=140m,memory=2662Mi", "--max-pods=110", "--cluster-dns=169.254.10.11", "karpenter.sh/unregistered:NoExecute"},
			"KUBELET_NODE_LABELS":    {"kubernetes.azure.com/network-subnet=apps", "kubernetes.azure.com/os-sku-effective=AzureLinux3"},
			"SYSCTL_CONTENT":         {"vm.max_map_count=262144", "net.ipv4.tcp_keepalive_intvl=20", "fs.file-max=9000"},
			"LOCALDNS_COREFILE_BASE": {"cluster.local:53", "10.0.0.10", "serve_stale 600s verify"},
		} {
			wantText(w, name+"="+env[name], parts...)
		}
	})
}

func TestAFaultInAClassIsAConditionAndKeepsItsImages(t *testing.T) {
	faults := map[string]func(*aks.AKSNodeClass){
		"private galleries":   func(c *aks.AKSNodeClass) { c.Spec.FIPSMode = aks.FIPS },
		"spec.maxPods":        func(c *aks.AKSNodeClass) { c.Spec.MaxPods = 5 },
		"is reserved":         func(c *aks.AKSNodeClass) { c.Spec.Tags = map[string]string{"Karpenter.sh/nodepool": "x"} },
		"the same as another": func(c *aks.AKSNodeClass) { c.Spec.Tags = map[string]string{"team": "a", "Team": "b"} },
		"has no subnet gone":  func(c *aks.AKSNodeClass) { c.Spec.VNETSubnetID = emulator.SubnetID("gone") },
		"cluster's virtual": func(c *aks.AKSNodeClass) {
			c.Spec.VNETSubnetID = strings.Replace(emulator.SubnetID("a"), "aks-vnet", "other", 1)
		},
		"no image version 1.2.3":  func(c *aks.AKSNodeClass) { c.Annotations = map[string]string{aks.ImageVersionAnnotation: "1.2.3"} },
		"no image older than 90d": func(c *aks.AKSNodeClass) { c.Annotations = map[string]string{aks.ImageMinAgeAnnotation: "90d"} },
	}
	connected(t, func(w *world) {
		for want, spoil := range faults {
			class := w.resolve(classOf(aks.Spec{}))
			good := class.Status.DeepCopy()
			spoil(class)
			if wantText(w, notReady(w.resolve(class)), want); !reflect.DeepEqual(class.Status.Images, good.Images) {
				w.Errorf("%s: the images changed to %v", want, class.Status.Images)
			}
			if class.Spec, class.Annotations = (aks.Spec{}), nil; !reflect.DeepEqual(&w.resolve(class).Status, good) {
				w.Errorf("%s: once mended, the status is %+v", want, class.Status)
			}
		}
	})
}

func TestImagesFollowThePinTheAgeAndWithdrawals(t *testing.T) {
	connected(t, func(w *world) {
		version := func(annotations map[string]string) string {
			w.wait(time.Minute)
			class := classOf(aks.Spec{})
			class.Annotations = annotations
			parts := strings.Split(w.resolve(class).Status.Images[0].ID, "/")
			return parts[len(parts)-1]
		}
		week := map[string]string{aks.ImageMinAgeAnnotation: "7d"}
		old := version(nil)
		fresh := w.azure.PublishImage()
		got := []string{version(nil), version(week), version(map[string]string{aks.ImageVersionAnnotation: old})}
		w.wait(7 * 24 * time.Hour)
		got = append(got, version(week))
		remove := w.azure.Inject(emulator.Fault{Op: emulator.ListImages, Error: emulator.InternalError})
		got = append(got, version(nil))
		remove()
		w.azure.WithdrawImage(fresh)
		if got, want := append(got, version(nil)), []string{fresh, old, old, fresh, fresh, old}; !slices.Equal(got, want) || old == fresh {
			w.Errorf("got %v, want %v", got, want)
		}
	})
}

func TestResolvingAgainAsksAzureNothingAndChangesNothing(t *testing.T) {
	connected(t, func(w *world) {
		class := w.resolve(classOf(w.wholeSpec()))
		before, calls := class.Status.DeepCopy(), len(w.azure.Calls())
		if w.resolve(class); len(w.azure.Calls()) != calls {
			w.Errorf("it called %v", w.azure.Calls()[calls:])
		}
		if w.wait(time.Hour); !reflect.DeepEqual(&w.resolve(class).Status, before) {
			w.Errorf("the status changed to %+v", class.Status)
		}
	})
}

func TestAFieldOfANewerCRDIsNotSilentlyIgnored(t *testing.T) {
	connected(t, func(w *world) {
		w.installCRDs("              fipsMode:", "              quantumDisk: {type: boolean}\n              fipsMode:")
		w.cluster.Add(&unstructured.Unstructured{Object: map[string]any{"apiVersion": aks.GroupVersion.String(), "kind": aks.Kind,
			"metadata": map[string]any{"name": "default"}, "spec": map[string]any{"quantumDisk": true}}})
		class := &aks.AKSNodeClass{}
		w.must(w.kube.Get(w.ctx, client.ObjectKey{Name: "default"}, class))
		wantText(w, notReady(w.resolve(class)), "quantumDisk")
	})
}

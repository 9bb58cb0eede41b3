package main

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/sim"
)

const (
	examplesDir = "../../examples/"
	fixturesDir = "testdata/files/"
)

func planOf(t *testing.T, stdin string, args ...string) planReport {
	t.Helper()
	return offlineJSON[planReport](t, stdin, append([]string{"plan", "--at", "2026-06-18T09:00:00Z", "-f"}, args...)...)
}

// podsOn counts the launched pods of a workload on nodes that pass.
func podsOn(r planReport, workload string, pass func(plannedNode) bool) (n int) {
	for _, node := range r.Launch {
		for _, pod := range node.Pods {
			if strings.HasPrefix(pod, "default/"+workload+"-") && pass(node) {
				n++
			}
		}
	}
	return n
}

func TestPlanGivesEachWorkloadItsKindOfNode(t *testing.T) {
	for _, c := range []struct {
		file, workload           string
		pods                     int
		pool, size, capacityType string
	}{
		{examplesDir + "basic.yaml", "inflate", 7, "default", "_D", "on-demand"},
		{examplesDir + "spot.yaml", "render", 20, "spot", "", "spot"},
		{examplesDir + "spot.yaml", "queue", 2, "on-demand", "_D", "on-demand"},
		{examplesDir + "gpu.yaml", "inference", 2, "gpu", "_T4_", "on-demand"},
		{examplesDir + "production.yaml", "web", 30, "production", "", "on-demand"},
		{examplesDir + "production.yaml", "db", 3, "production", "", "on-demand"},
		{fixturesDir + "provisioner.yaml", "etl", 5, "cheap", "", "spot"},
		{fixturesDir + "v1beta1.yaml", "api", 9, "apps", "_E", "on-demand"},
		{fixturesDir + "gpu-kata.yaml", "model", 1, "any", "_NC4as_T4_v3", "spot"},
	} {
		r := planOf(t, "", c.file)
		if got := podsOn(r, c.workload, func(n plannedNode) bool {
			return n.NodePool == c.pool && strings.Contains(n.InstanceType, c.size) && n.CapacityType == c.capacityType
		}); got != c.pods {
			t.Errorf("%+v: %d pods are so in %+v", c, got, r)
		}
		converted, _, _ := offline("", "convert", "-f", c.file)
		if again := planOf(t, converted, "-"); !reflect.DeepEqual(again.Launch, r.Launch) {
			t.Errorf("%s has another plan once converted", c.file)
		}
	}
}

func TestPlanShowsThePoolsLabelsOnItsNodes(t *testing.T) {
	if labels := planOf(t, "", fixturesDir+"provisioner.yaml").Launch[0].Labels; labels["team"] != "data" {
		t.Errorf("got %v", labels)
	}
}

func TestPlanSpreadsTheProductionExampleOverZones(t *testing.T) {
	r := planOf(t, "", examplesDir+"production.yaml")
	for _, zone := range []string{"westus2-1", "westus2-2", "westus2-3"} {
		inZone := func(n plannedNode) bool { return n.Zone == zone }
		if web, db := podsOn(r, "web", inZone), podsOn(r, "db", inZone); web != 10 || db != 1 {
			t.Errorf("%s has %d of web and %d of db", zone, web, db)
		}
	}
}

func TestPlanOfADumpSaysWhatGoesAndWhyTheRestStays(t *testing.T) {
	r := planOf(t, "", examplesDir+"cluster.yaml")
	reasons := map[string]string{}
	for _, a := range r.Disrupt {
		reasons[strings.Join(a.Remove, " ")] = a.Reason
		if a.SavingPerHour <= 0 {
			t.Errorf("%+v saves nothing", a)
		}
	}
	if want := map[string]string{"aks-default-b9q4z": "Empty", "aks-default-x7k2p": "Underutilized"}; !reflect.DeepEqual(reasons, want) || len(r.Kept) != 1 {
		t.Fatalf("got %+v", r)
	}
	mentions(t, r.Kept[0].Reason, "shop/cart")
	table, _, _ := offline("", "plan", "-f", examplesDir+"cluster.yaml")
	mentions(t, table, "Empty: aks-default-b9q4z", "aks-default-m3n8c: ", "shop/cart")
}

func TestPlanSaysWhyAPodWaitsAndWhatWasAssumed(t *testing.T) {
	for file, parts := range map[string][]string{
		"eks.yaml":         {"No node for 1 pod", "eu-west-1a", "karpenter.k8s.aws/instance-hypervisor"},
		"gpu-kata.yaml":    {"default/jail-0: ", "kata-vm-isolation", "quote it"},
		"provisioner.yaml": {"default node class is assumed"},
	} {
		table, stderr, status := offline("", "plan", "-f", fixturesDir+file)
		mentions(t, table, parts...)
		if status != 0 {
			t.Errorf("%s: status %d: %s", file, status, stderr)
		}
	}
}

func TestPlanTableGivesPriceBoundReasonsAndDate(t *testing.T) {
	table, _, _ := offline("", "plan", "-f", examplesDir+"basic.yaml")
	r := planOf(t, "", examplesDir+"basic.yaml")
	mentions(t, table, "for 7 pods: "+r.PricePerHour.String(), "Lower bound "+r.LowerBound.String(), "Why "+r.Launch[0].InstanceType, "  not Standard_", "as of 2026-06-18")
}

func TestPlanJSONHasEveryListEvenWhenEmpty(t *testing.T) {
	fields := offlineJSON[map[string]any](t, "{apiVersion: v1, kind: Namespace, metadata: {name: a}}", "plan", "-f", "-")
	for _, name := range []string{"launch", "existing", "unschedulable", "disrupt", "kept", "drifted", "notes"} {
		if list, ok := fields[name].([]any); !ok || len(list) > 0 {
			t.Errorf("%s is %v", name, fields[name])
		}
	}
}

func TestPlanTakesTheRegionFromTheInputUnlessTold(t *testing.T) {
	text, _ := os.ReadFile(examplesDir + "production.yaml")
	moved := strings.ReplaceAll(string(text), "westus2", "northeurope")
	if r := planOf(t, moved, "-"); r.Prices.Region != "northeurope" || len(r.Unschedulable) > 0 {
		t.Errorf("got %v and %v", r.Prices, r.Unschedulable)
	}
	if r := planOf(t, moved, "-", "--region", "East US"); r.Prices.Region != "eastus" || len(r.Launch) > 0 {
		t.Errorf("got %v and %v", r.Prices, r.Launch)
	}
}

func TestPlanExitsWithTwoOnBadInput(t *testing.T) {
	for args, want := range map[string]string{
		"":               "-f PATH",
		"-f absent.yaml": "cannot read absent.yaml",
		"-f " + fixturesDir + "stray-schedule.yaml":          "stray-schedule.yaml:1: NodePool nightly: unknown field spec.disruption.duration; it belongs inside",
		"-f " + examplesDir + "basic.yaml --at tomorrow":     "--at",
		"-f " + examplesDir + "basic.yaml --catalog plan.go": "plan.go: line 1",
	} {
		stdout, stderr, status := offline("", strings.Fields("plan "+args)...)
		mentions(t, stderr, want)
		if status != 2 || stdout != "" {
			t.Errorf("%s: status %d, output %q", args, status, stdout)
		}
	}
}

func TestPlanLiveSaysWhichNodesAnEditedPoolReplacesAndWritesNothing(t *testing.T) {
	c := sim.New()
	create := func(objects ...unstructured.Unstructured) {
		for _, obj := range objects {
			obj.SetResourceVersion("")
			typed, err := scheme.Scheme.New(obj.GroupVersionKind())
			data, _ := obj.MarshalJSON()
			if err != nil || yaml.Unmarshal(data, typed) != nil {
				t.Fatalf("cannot decode %s", data)
			}
			c.Add(typed.(client.Object))
		}
	}
	for _, data := range apis.KarpenterCRDs() {
		var crd unstructured.Unstructured
		if err := yaml.Unmarshal(data, &crd); err != nil {
			t.Fatal(err)
		}
		if err := c.Client("admin").Create(t.Context(), &crd); err != nil {
			t.Fatal(err)
		}
	}
	create(offlineJSON[unstructured.UnstructuredList](t, "", "convert", "-f", examplesDir+"cluster.yaml").Items...)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if req.Method != http.MethodGet {
			t.Errorf("%s %s", req.Method, req.URL)
		}
		c.ServeHTTP(w, req)
	}))
	defer server.Close()
	kubeconfig := filepath.Join(t.TempDir(), "config")
	if err := os.WriteFile(kubeconfig, []byte(`{current-context: c, contexts: [{name: c, context: {cluster: c}}], clusters: [{name: c, cluster: {server: "`+server.URL+`"}}]}`), 0o600); err != nil {
		t.Fatal(err)
	}
	basic, _ := os.ReadFile(examplesDir + "basic.yaml")
	same := planOf(t, string(basic), "-", "--live", "--kubeconfig", kubeconfig)
	if len(same.Drifted) > 0 || len(same.Launch) > 0 || len(same.Existing) == 0 {
		t.Errorf("the live nodes fit the pool and have room, yet: %+v", same)
	}
	edited := planOf(t, strings.Replace(string(basic), "values: [D]", "values: [E]", 1), "-", "--live", "--kubeconfig", kubeconfig)
	if len(edited.Drifted) != 3 {
		t.Fatalf("got %+v", edited)
	}
	mentions(t, edited.Drifted[0].Reason, "sku-family")
}

func TestPlanHonoursTheLeadersBackOffsAndQuota(t *testing.T) {
	planWith := func(status string) planReport {
		return planOf(t, "{apiVersion: joiner.sh/v1alpha1, kind: Supervision, metadata: {name: cluster}, status: "+status+"}", "-", "-f", examplesDir+"basic.yaml")
	}
	best := planWith("{}").Launch[0].InstanceType
	for until, bought := range map[string]bool{"09:01": false, "08:59": true} {
		r := planWith("{blocks: [{instanceType: " + best + ", reason: sold out, until: '2026-06-18T" + until + ":00Z'}]}")
		if got := r.Launch[0].InstanceType; (got == best) != bought {
			t.Errorf("at 09:00, with %s sold out until %s, the plan buys %s", best, until, got)
		}
	}
	if r := planWith("{quotas: [{name: cores, used: 10, limit: 10}]}"); len(r.Launch) > 0 || !strings.Contains(r.Unschedulable[0].Reason, "quota") {
		t.Errorf("without quota: %+v", r)
	}
}

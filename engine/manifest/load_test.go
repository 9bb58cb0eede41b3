package manifest

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/engine/cluster"
)

func stdin(docs ...string) Input {
	return Input{Paths: []string{"-"}, Stdin: strings.NewReader(strings.Join(docs, "\n---\n"))}
}

func loadOver(t testing.TB, state *cluster.State, docs ...string) (*cluster.Snapshot, string) {
	t.Helper()
	notes, err := Load(stdin(docs...), state)
	if err != nil {
		t.Fatal(err)
	}
	return state.Snapshot(), strings.Join(notes, "\n")
}

func load(t testing.TB, docs ...string) (*cluster.Snapshot, string) {
	t.Helper()
	return loadOver(t, cluster.NewState(), docs...)
}

func wantText(t *testing.T, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Errorf("%q is missing from:\n%s", part, got)
		}
	}
}

func wantError(t *testing.T, text string, parts ...string) {
	t.Helper()
	if _, err := Load(stdin(text), cluster.NewState()); err == nil {
		t.Errorf("accepted:\n%.500s", text)
	} else {
		wantText(t, err.Error(), parts...)
	}
}

func wantPending(t *testing.T, snap *cluster.Snapshot, want string) {
	t.Helper()
	var got []string
	for _, p := range snap.Pending() {
		got = append(got, p.Name)
	}
	if !slices.Equal(got, strings.Fields(want)) {
		t.Errorf("pending %v, want [%s]", got, want)
	}
}

func object(apiVersion, kind, meta, rest string) string {
	return fmt.Sprintf("apiVersion: %s\nkind: %s\nmetadata: {name: %s}\n%s", apiVersion, kind, meta, rest)
}

const (
	container = `containers: [{name: c, resources: {requests: {cpu: 1}}}]`
	template  = `template: {metadata: {labels: {app: web}}, spec: {` + container + `}}`
	poolSpec  = `template: {spec: {requirements: [], nodeClassRef: {group: karpenter.azure.com, kind: AKSNodeClass, name: default}}}`
)

var node = object("v1", "Node", "n1, labels: {karpenter.sh/nodepool: default}", `status: {allocatable: {cpu: 8, memory: 32Gi, pods: 30}}`)

func web(kind, spec string) string {
	return object("apps/v1", kind, "web", "spec: {selector: {matchLabels: {app: web}}, "+template+", "+spec+"}")
}

func pool(spec string) string { return object(karpenterV1, "NodePool", "default", "spec: {"+spec+"}") }

func podAsking(requests string) string {
	return object("v1", "Pod", "a", "spec: {containers: [{name: c, resources: {requests: {"+requests+"}}}]}")
}

// running is a pod of web as a dump has it.
func runningPod(name, ownerKind, owner, status string) string {
	return object("v1", "Pod", fmt.Sprintf("%s, uid: u-%[1]s, labels: {app: web, pod-template-hash: abc}, ownerReferences: [{kind: %s, name: %s, controller: true}]", name, ownerKind, owner),
		"spec: {nodeName: n1, "+container+"}\nstatus: {"+status+"}")
}

func TestWorkloadsAddTheReplicasThatTheInputLacks(t *testing.T) {
	job := func(spec, status string) string {
		return object("batch/v1", "Job", "job", "spec: {"+template+", "+spec+"}\nstatus: {"+status+"}")
	}
	cron := func(meta, spec string) string {
		return object("batch/v1", "CronJob", meta, `spec: {schedule: "@daily", jobTemplate: {spec: {parallelism: 2, `+template+"}}, "+spec+"}")
	}
	replicaSet := object("apps/v1", "ReplicaSet", "web-abc, ownerReferences: [{kind: Deployment, name: web, controller: true}]",
		"spec: {replicas: 2, selector: {matchLabels: {pod-template-hash: abc}}, "+template+"}")
	one := runningPod("web-abc-x", "ReplicaSet", "web-abc", "")
	for name, c := range map[string]struct {
		docs []string
		want string
	}{
		"one by default":              {[]string{web("Deployment", "")}, "web-0"},
		"scaled to zero":              {[]string{web("Deployment", "replicas: 0")}, ""},
		"one runs":                    {[]string{web("Deployment", "replicas: 3"), one}, "web-0 web-1"},
		"one has failed":              {[]string{web("Deployment", ""), runningPod("web-abc-x", "ReplicaSet", "web-abc", "phase: Failed")}, "web-0"},
		"another's pod is no replica": {[]string{web("Deployment", ""), runningPod("other", "Job", "other", "")}, "web-0"},
		"ReplicaSet and Deployment":   {[]string{replicaSet, web("Deployment", "replicas: 2"), one}, "web-0"},
		"ReplicaSet alone":            {[]string{replicaSet, one}, "web-abc-0"},
		"a gap in the ordinals":       {[]string{web("StatefulSet", "replicas: 3"), runningPod("web-1", "StatefulSet", "web", "")}, "web-0 web-2"},
		"ordinals from 5":             {[]string{web("StatefulSet", "replicas: 2, ordinals: {start: 5}")}, "web-5 web-6"},
		"two kinds of one name":       {[]string{web("Deployment", ""), web("StatefulSet", "")}, "web-0 web-1"},
		"a Job near its end":          {[]string{job("parallelism: 5, completions: 10", "succeeded: 8")}, "job-0 job-1"},
		"a finished Job":              {[]string{job("", `conditions: [{type: Complete, status: "True"}]`)}, ""},
		"a suspended Job":             {[]string{job("suspend: true", "")}, ""},
		"a CronJob":                   {[]string{cron("night", "")}, "night-0 night-1"},
		"a suspended CronJob":         {[]string{cron("night", "suspend: true")}, ""},
		"a dumped CronJob":            {[]string{cron("night, uid: u", "")}, ""},
		"a bare pod":                  {[]string{podAsking("")}, "a"},
		"a gated pod":                 {[]string{object("v1", "Pod", "a", "spec: {schedulingGates: [{name: quota}], "+container+"}")}, ""},
		"the later of two":            {[]string{web("Deployment", "replicas: 3"), web("Deployment", "replicas: 1")}, "web-0"},
	} {
		t.Run(name, func(t *testing.T) {
			snap, _ := load(t, append(c.docs, node)...)
			wantPending(t, snap, c.want)
		})
	}
}

func TestReplicasShareOneAdmittedShapeWhateverTheOrder(t *testing.T) {
	snap, _ := load(t, web("Deployment", "replicas: 2"),
		object("v1", "LimitRange", "r", "spec: {limits: [{type: Container, defaultRequest: {memory: 1Gi}}]}"),
		object("scheduling.k8s.io/v1", "PriorityClass", "usual", "value: 7\nglobalDefault: true"))
	a, b := snap.Unbound[0], snap.Unbound[1]
	if a.Shape != b.Shape || a.Requests.Memory != 1<<30 || a.Priority != 7 || a.Workload() != "default/web" {
		t.Errorf("got %+v and %+v", a.Shape, b.Shape)
	}
}

func TestClaimTemplatesGiveEachReplicaItsClaim(t *testing.T) {
	snap, notes := load(t, web("StatefulSet", "replicas: 2, volumeClaimTemplates: [{metadata: {name: data}, spec: {}}]"),
		object("v1", "PersistentVolumeClaim", "data-web-0", "spec: {volumeName: old}"))
	kept, made := snap.VolumeClaims.In("default", "data-web-0"), snap.VolumeClaims.In("default", "data-web-1")
	if !slices.Equal(snap.Unbound[1].Claims, []string{"data-web-1"}) || kept.Spec.VolumeName != "old" ||
		snap.StorageClasses.Get(*made.Spec.StorageClassName).Provisioner != diskDriver {
		t.Errorf("claims %v, kept %v, made %v", snap.Unbound[1].Claims, kept.Spec, made.Spec)
	}
	wantText(t, notes, "StorageClass default is not in the input")
}

func TestBudgetStatusIsWorkedOutOnlyWhereTheFileHasNone(t *testing.T) {
	for _, c := range []struct {
		spec, status string
		want         int32
	}{
		{"minAvailable: 1", "", 1},
		{"minAvailable: 2", "", 0},
		{"maxUnavailable: 50%", "", 1}, // two of three, less the one that is not ready
		{"minAvailable: 1", "disruptionsAllowed: 0", 0},
		{"minAvailable: 1", "disruptionsAllowed: 0, expectedPods: 0, currentHealthy: 0, desiredHealthy: 0", 1},
	} {
		snap, _ := load(t, object("policy/v1", "PodDisruptionBudget", "web", "spec: {selector: {matchLabels: {app: web}}, "+c.spec+"}\nstatus: {"+c.status+"}"),
			node, runningPod("a", "Job", "j", ""), runningPod("b", "Job", "j", `conditions: [{type: Ready, status: "True"}]`),
			runningPod("c", "Job", "j", `conditions: [{type: Ready, status: "False"}]`))
		if got := snap.PDBs[0].Status.DisruptionsAllowed; got != c.want {
			t.Errorf("%+v allows %d", c, got)
		}
	}
}

func TestPoolsAreDefaultedAndHashedAsInACluster(t *testing.T) {
	snap, notes := load(t, pool(poolSpec))
	p := snap.Pools[0]
	d := p.Spec.Disruption
	if *p.Spec.Template.Spec.ExpireAfter.Duration != 720*time.Hour || *d.ConsolidateAfter.Duration != 0 || d.Budgets[0].Nodes != "10%" ||
		d.ConsolidationPolicy != karpv1.ConsolidationPolicyWhenEmptyOrUnderutilized || snap.Classes.Get("default").Spec.OSDiskSizeGB != 128 {
		t.Errorf("got %+v", p.Spec)
	}
	wantText(t, notes, "default node class is assumed")
	never, _ := load(t, pool(strings.Replace(poolSpec, "requirements", "expireAfter: Never, requirements", 1)))
	// What Karpenter v1.14.1 stamps on these two pools.
	for want, p := range map[string]*karpv1.NodePool{"10684441112471014376": p, "7719316286182947569": never.Pools[0]} {
		if got := p.Annotations[karpv1.NodePoolHashAnnotationKey]; got != want {
			t.Errorf("hash %s, want %s", got, want)
		}
	}
}

func TestANodeWithThePoolLabelIsManagedWithoutItsClaim(t *testing.T) {
	snap, _ := load(t, node)
	if n := snap.Node("n1"); n.Pool != "default" || !n.Ready || !n.Initialized {
		t.Errorf("got %+v", n)
	}
}

func TestFilesLieOverALiveCluster(t *testing.T) {
	state := cluster.NewState()
	loadOver(t, state, node, runningPod("web-abc-x", "ReplicaSet", "web-abc", ""),
		object(karpenterV1, "NodePool", "default, uid: live", "spec: {"+poolSpec+"}"),
		object("karpenter.azure.com/v1beta1", "AKSNodeClass", "default, uid: c", "spec: {maxPods: 30}"))
	snap, notes := loadOver(t, state, web("Deployment", "replicas: 2"), pool("weight: 5, "+poolSpec))
	wantPending(t, snap, "web-0")
	if p := snap.Pools[0]; *p.Spec.Weight != 5 || p.UID != "live" || snap.Classes[0].Spec.MaxPods != 30 {
		t.Errorf("pool %+v, class %+v", p, snap.Classes[0].Spec)
	}
	wantText(t, notes, "stays as in the cluster")
}

func TestAnEditedPoolIsMergedAsKubectlApplyWould(t *testing.T) {
	const applied = `{"spec":{"template":{"metadata":{"labels":{"dropped":"1"}}}}}`
	state := cluster.NewState()
	loadOver(t, state, object(karpenterV1, "NodePool", "default, uid: p, annotations: {"+corev1.LastAppliedConfigAnnotation+": '"+applied+"'}",
		"spec: {weight: 7, limits: {cpu: 9}, "+strings.Replace(poolSpec, "{spec: {", `{metadata: {labels: {dropped: "1", kept: "1"}}, spec: {expireAfter: Never, `, 1)+"}"))
	snap, _ := loadOver(t, state, pool("limits: null, "+strings.Replace(poolSpec, "{spec:", `{metadata: {labels: {added: "1"}}, spec:`, 1)))
	spec := snap.Pools[0].Spec
	if got := fmt.Sprint(spec.Template.Labels, *spec.Weight, len(spec.Limits), spec.Template.Spec.ExpireAfter.Duration); got != "map[added:1 kept:1] 7 0 <nil>" {
		t.Errorf("labels, weight, limits and expiry are %s", got)
	}
}

func TestAnEditedClassIsNotJudgedByItsOldConditions(t *testing.T) {
	const status = "\n" + `status: {conditions: [{type: Ready, status: "False", reason: Bad, message: m, lastTransitionTime: "2027-01-01T00:00:00Z"}]}`
	for maxPods, left := range map[string]int{"30": 2, "40": 0} {
		state := cluster.NewState()
		loadOver(t, state, object(karpenterV1, "NodePool", "default, uid: p", "spec: {"+poolSpec+"}")+status,
			object("karpenter.azure.com/v1beta1", "AKSNodeClass", "default, uid: c", "spec: {maxPods: 30}")+status)
		snap, _ := loadOver(t, state, object("karpenter.azure.com/v1beta1", "AKSNodeClass", "default", "spec: {maxPods: "+maxPods+"}"))
		if got := len(snap.Pools[0].Status.Conditions) + len(snap.Classes[0].Status.Conditions); got != left {
			t.Errorf("with maxPods %s, %d conditions are left, want %d", maxPods, got, left)
		}
	}
}

func TestADumpFromANewerServerIsUsable(t *testing.T) {
	snap, notes := load(t,
		object("v1", "Pod", "a, uid: u", "spec: {hologram: true, "+container+"}"),
		object(karpenterV1, "NodePool", "default, uid: p", "spec: {hologram: 1, disruption: {consolidateAfter: 0s, consolidationPolicy: Clairvoyant}, "+poolSpec+"}"),
		web("Deployment", "")+"\nstatus: {hologram: 1}")
	wantPending(t, snap, "a web-0")
	wantText(t, notes, "ignored spec.hologram of NodePool", "Clairvoyant")
}

func TestNotesTellOfWhatIsLeftOut(t *testing.T) {
	_, notes := load(t, runningPod("a", "Job", "j", ""), object("v1", "Service", "s", "spec: {nonsense: 1}"),
		object("hypershift.openshift.io/v1beta1", "NodePool", "theirs", "spec: {clusterName: x}"),
		object("v1", "Pod", `b, annotations: {karpenter.sh/do-not-evict: "true"}`, "spec: {"+container+"}"), podAsking(""), podAsking(""))
	wantText(t, notes, "1 NodePool, 1 Service", "do-not-evict no longer has any effect", "Pod default/a: replaces")
	_, notes = load(t, strings.Replace(node, "status: {", `status: {conditions: [{type: ready, status: "True"}], `, 1))
	wantText(t, notes, "Node n1: has no condition of type Ready")
	_, notes = load(t, runningPod("a", "Job", "j", ""))
	wantText(t, notes, "nodes that are not in the input, such as n1")
}

func TestErrorsNameFileObjectFieldAndCause(t *testing.T) {
	requiring := func(req string) string { return pool(strings.Replace(poolSpec, "[]", "["+req+"]", 1)) }
	for text, want := range map[string]string{
		web("Deployment", "replica: 3"):                                                      "standard input:1: Deployment default/web: unknown field spec.replica; did you mean replicas?",
		web("Deployment", "Replicas: 3"):                                                     "did you mean replicas?",
		web("Deployment", "nodeSelector: {a: b}"):                                            "spec.nodeSelector; it belongs in spec.template.spec",
		web("Deployment", `replicas: "3"`):                                                   `spec.replicas must be a whole number within range, not "3"`,
		web("Deployment", "replicas: -1"):                                                    "negative",
		web("Deployment", "replicas: 1, replicas: 2"):                                        "spec.replicas is given twice",
		web("Deployment", "replicas: 2000000000"):                                            "limit of 1000000 pods",
		web("Deploymnet", ""):                                                                "did you mean Deployment?",
		node + "\n" + podAsking(""):                                                          "is a --- missing",
		object("v1", "Deployment", "web", ""):                                                "use apps/v1",
		object("v1", "Pod", "Web", ""):                                                       "lower-case",
		object("v1", "Pod", "a", "spec: {}"):                                                 "spec.containers is missing",
		object("v1", "Pod", "a, labels: {version: 1.5}", ""):                                 "metadata.labels.version must be text, and without quotes it reads as 1.5: quote it",
		object("v1", "Pod", "a", "spec: {containers: {name: c}}"):                            "spec.containers must be a list, not a mapping",
		podAsking("memory: 512m"):                                                            "spec.containers[0].resources.requests.memory: 512m is 0.512 bytes",
		pool("limits: {cpus: 2}, " + poolSpec):                                               "spec.limits.cpus: unknown resource; did you mean cpu?",
		pool("limits: {memory: 512m}, " + poolSpec):                                          "m means thousandths",
		podAsking("memory: 512"):                                                             "give a unit",
		podAsking("memory: 4GB"):                                                             `must be a quantity such as 2, 500m, 512Mi or 4Gi, not "4GB"`,
		podAsking("cpu: -1"):                                                                 "negative",
		podAsking("cpu: 1e30"):                                                               "past the limit",
		podAsking(`cpu: "1e-999999999"`):                                                     "must be a quantity",
		podAsking("cpus: 1"):                                                                 "did you mean cpu?",
		podAsking(`cpu: "{{ .Values.cpu }}"`):                                                "unrendered template",
		pool("weight: 0, " + poolSpec):                                                       "spec.weight: Invalid value: 0: should be at least 1",
		pool("replicas: 2, weight: 1, " + poolSpec):                                          "a static pool takes no weight",
		pool("disruption: {expireAfter: 1h}, " + poolSpec):                                   "it belongs in spec.template.spec",
		pool("disruption: {consolidateAfter: 1d}, " + poolSpec):                              `spec.disruption.consolidateAfter must be a duration`,
		pool("disruption: {consolidationPolicy: Often}, " + poolSpec):                        `"WhenEmpty"`,
		pool("disruption: {budgets: [{duration: 1h}]}, " + poolSpec):                         "budgets[0]: schedule and duration come together",
		pool("disruption: {budgets: [{nodes: 0}]}, " + poolSpec):                             "quote it",
		requiring("{key: a, operator: In}"):                                                  "requirements[0]: key a with operator In must have a value",
		requiring("{key: a, operator: Equals, values: [b]}"):                                 "requirements[0].operator",
		object(karpenterV1, "NodePool", "a, uid: u", "spec: {wieght: 1}"):                    "did you mean weight?",
		object("joiner.sh/v1alpha1", "Supervision", "mine", "spec: {}"):                      "named cluster",
		object("v1", "Pod", "a", "spec: {tolerations: [{operator: exists}], "+container+"}"): "did you mean Exists?",
		"replicas: 3": "kind is missing",
		"hello":       "not a Kubernetes object",
		"# nothing":   "nothing to plan",
	} {
		wantError(t, text, want)
	}
}

func TestAScheduleBesideTheBudgetsIsRefused(t *testing.T) {
	wantError(t, object(karpenterV1beta1, "NodePool", "night", `spec: {disruption: {budgets: [{nodes: "0"}], schedule: "@hourly", duration: 5m}}`),
		"NodePool night", "spec.disruption.schedule; it belongs inside an item of spec.disruption.budgets", "spec.disruption.duration; it belongs")
}

func TestAnEditOfALivePoolIsJudgedAsItsServerWould(t *testing.T) {
	livePool := func(disruption string) string {
		return object(karpenterV1, "NodePool", "default, uid: p", "spec: {disruption: {consolidateAfter: Never, "+disruption+"}, "+strings.Replace(poolSpec, "name: default", "name: own", 1)+"}")
	}
	for edit, want := range map[string]string{
		pool("disruption: {budgets: [{nodes: 5%}]}"):                         "",
		livePool("consolidationPolicy: Clairvoyant, budgets: [{nodes: 5%}]"): "",
		livePool("budgets: [{nodes: 150%}]"):                                 "150%",
		pool("replicas: 3"):                                                  "between static and dynamic",
	} {
		state := cluster.NewState()
		loadOver(t, state, livePool("consolidationPolicy: Clairvoyant"))
		if _, err := Load(stdin(edit), state); want != "" {
			wantText(t, fmt.Sprint(err), want)
		} else if spec := state.Snapshot().Pools[0].Spec; err != nil || spec.Disruption.ConsolidateAfter.Duration != nil ||
			spec.Template.Spec.NodeClassRef.Name != "own" || spec.Disruption.Budgets[0].Nodes != "5%" {
			t.Errorf("%s gives %+v, %v", edit, spec, err)
		}
	}
}

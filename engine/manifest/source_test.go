package manifest

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/joiner-aks/joiner/engine/cluster"
)

const (
	podYAML = `apiVersion: v1
kind: Pod
metadata:
  name: a
spec:
  containers:
  - name: c
    resources:
      requests:
        cpu: 500m
        memory: 1Gi
`
	podBody = `"metadata": {"name": "a"}, "spec": {"containers": [{"name": "c", "resources": {"requests": {"cpu": "500m", "memory": "1Gi"}}}]}}`
	podJSON = `{"apiVersion": "v1", "kind": "Pod", ` + podBody
)

func item(doc string) string {
	return "- " + strings.ReplaceAll(strings.TrimSpace(doc), "\n", "\n  ") + "\n"
}

func TestEveryFormOfAFileGivesTheSamePod(t *testing.T) {
	plain, _ := load(t, podYAML)
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(podYAML)
	for name, text := range map[string]string{
		"BOM and CRLF":     "\ufeff" + strings.ReplaceAll(podYAML, "\n", "\r\n"),
		"UTF-16":           utf16,
		"empty documents":  "---\n# nothing\n---\n" + podYAML + "...\n---\n",
		"joined with cat":  "# first\n\ufeff---\n" + podYAML,
		"decimals":         podAsking("cpu: .5, memory: 1073741824"),
		"other units":      podAsking(`cpu: "5e-1", memory: 1024Mi`),
		"limits alone":     strings.Replace(podYAML, "requests", "limits", 1),
		"anchor and merge": object("v1", "Pod", "a", "spec: {containers: [{name: c, resources: {limits: &l {cpu: 2, memory: 1Gi}, requests: {<<: *l, cpu: 500m}}}]}"),
		"YAML 1.1":         podYAML + "  hostPID: no\n",
		"YAML List":        "apiVersion: v1\nitems:\n" + item(podYAML) + "kind: List\n",
		"flow YAML":        "{apiVersion: v1, kind: Pod, " + podBody,
		"JSON":             "\ufeff\n" + podJSON,
		"JSON List":        `{"items": [` + podJSON + `], "kind": "List"}`,
		"JSON array":       "[" + podJSON + "]",
		"JSON stream":      `{"apiVersion": "v1", "kind": "Secret"}` + podJSON,
		"PodList":          `{"kind": "PodList", "apiVersion": "v1", "items": [{` + podBody + `]}`,
	} {
		t.Run(name, func(t *testing.T) {
			if snap, _ := load(t, text); len(snap.Unbound) != 1 || snap.Unbound[0].Key != plain.Unbound[0].Key {
				t.Errorf("got %+v", snap.Unbound)
			}
		})
	}
}

func TestSyntaxErrorsNameTheLineAndTheCause(t *testing.T) {
	for text, want := range map[string]string{
		strings.Replace(podYAML, "  name: a", "\tname: a", 1):            "line 4: a tab",
		strings.Replace(podYAML, "500m", "{{ .Values.cpu }}", 1):         "line 10: this is an unrendered template",
		"{{- if .Values.enabled }}\n" + podYAML + "{{- end }}":           "line 1: this is an unrendered template",
		strings.Replace(podYAML, "name: a", "name: ${APP}", 1):           "unrendered template",
		strings.Replace(podYAML, "kind: Pod", "kind:\u00a0Pod\nx: y", 1): "line 2: this line has a no-break space",
		"```yaml\n" + podYAML:                                         "line 1: this is a Markdown fence",
		"<<<<<<< HEAD\n" + podYAML:                                    "line 1: this is a merge conflict",
		podYAML + "# caf\xe9 au lait":                                 "save it as UTF-8",
		"{\"items\": [\n" + podJSON + ",\n{\"kind\":\n oops}\n]\n}\n": "line 4: not valid JSON",
		`{"items": [` + podJSON:                                       "not valid JSON: unexpected EOF",
	} {
		wantError(t, text, "standard input", want)
	}
}

func TestInputPastTheLimitsIsRefused(t *testing.T) {
	bomb, mergeBomb := "a0: &a0 [x, x]\n", "a0: &a0 {}\n"
	for i := 1; i < 60; i++ {
		bomb += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d]\n", i, i-1)
		mergeBomb += fmt.Sprintf("a%d: &a%[1]d {<<: [*a%d, *a%[2]d]}\n", i, i-1)
	}
	wantError(t, bomb, "aliases expand past the limit")
	wantError(t, mergeBomb, "aliases expand past the limit")
	wantError(t, "a: &a [*a]", "an alias holds itself")
	wantError(t, strings.Repeat("a", maxPieceBytes+1<<20), "limit of 32 MiB")
	wantError(t, `{"a": "`+strings.Repeat("a", 3*maxPieceBytes), "limit of 32 MiB")
	wantError(t, strings.Repeat("hello\n---\n", 1000), "stopped after 20 errors")
}

func TestALongListIsReadInPieces(t *testing.T) {
	const pods = 3 * cutBytes / len(podYAML)
	list := func(first, rest string) string {
		var text strings.Builder
		for i := range pods {
			text.WriteString(item(strings.Replace(podYAML, "name: a", fmt.Sprint("name: p", i, "\n  labels: ", first), 1)))
			first = rest
		}
		return node + "\n---\napiVersion: v1\nitems:\n" + text.String()
	}
	for _, text := range []string{list("{a: b}", "{a: b}"), list("&shared {a: b}", "*shared")} {
		snap, notes := load(t, text+"kind: List\n---\n"+podYAML)
		if len(snap.Unbound) != pods+1 || len(snap.Nodes) != 1 || notes != "" {
			t.Errorf("%d pods of %d, %d nodes, notes %s", len(snap.Unbound), pods+1, len(snap.Nodes), notes)
		}
		wantError(t, text+item(podAsking("cpu: -1")), fmt.Sprintf("standard input:%d: Pod default/a", strings.Count(text, "\n")+1))
	}
}

func TestFoldersAreReadWhole(t *testing.T) {
	dir := t.TempDir()
	for path, text := range map[string]string{"a.YAML": podYAML, "deep/er/web.yml": web("Deployment", ""), "values.yaml": "replicas: 3",
		"README.md": "\t{{", ".git/b.yaml": "\t{{"} {
		path = filepath.Join(dir, path)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	state := cluster.NewState()
	notes, err := Load(Input{Paths: []string{dir}, Namespace: "shop"}, state)
	if err != nil {
		t.Fatal(err)
	}
	wantPending(t, state.Snapshot(), "a web-0")
	wantText(t, strings.Join(notes, "\n")+state.Snapshot().Unbound[0].ID(), "values.yaml: skipped", "shop/a")
	_, err = Load(Input{Paths: []string{filepath.Join(dir, "absent.yaml"), t.TempDir()}}, state)
	wantText(t, fmt.Sprint(err), "cannot read", "absent.yaml", "holds no .yaml")
}

func FuzzLoad(f *testing.F) {
	for _, seed := range []string{podYAML, podJSON, node, pool(poolSpec), oldProvisioner, oldPool, eksPool, web("StatefulSet", "replicas: 2")} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		state := cluster.NewState()
		if _, err := Load(stdin(text), state); err == nil {
			for _, p := range state.Snapshot().Unbound {
				if p.Name == "" || p.Requests.MilliCPU < 0 || p.Requests.Memory < 0 {
					t.Errorf("accepted %+v", p.Shape)
				}
			}
		}
		if objects, _, err := Convert(stdin(text)); (err == nil) == (len(objects) == 0) {
			t.Errorf("converted to %d objects, with error %v", len(objects), err)
		}
	})
}

func BenchmarkLoad(b *testing.B) {
	repeat := func(n int, format, separator string) string {
		parts := make([]string, n)
		for i := range parts {
			parts[i] = fmt.Sprintf(format, i)
		}
		return strings.Join(parts, separator)
	}
	for name, text := range map[string]string{
		"150000 replicas":   web("Deployment", "replicas: 150000"),
		"10000 Deployments": `{"items": [` + repeat(10_000, `{"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "d%d"}, "spec": {"template": {`+podBody+`}}`, ",") + "]}",
		"20000 dumped pods": "items:\n" + repeat(20_000, item(strings.Replace(podYAML, "name: a", "name: p%d\n  uid: u", 1)), ""),
	} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				load(b, text)
			}
		})
	}
}

package main

import (
	"encoding/json"
	"strings"
	"testing"
)

// offline runs a command that needs no cluster, with stdin as its standard input.
func offline(stdin string, args ...string) (stdout, stderr string, status int) {
	var out, errs strings.Builder
	cmd := newRootCommand()
	cmd.SetArgs(args)
	cmd.SetIn(strings.NewReader(stdin))
	cmd.SetOut(&out)
	cmd.SetErr(&errs)
	err := cmd.Execute()
	if err != nil {
		errs.WriteString(err.Error())
	}
	return out.String(), errs.String(), exitStatus(err)
}

func offlineJSON[T any](t *testing.T, stdin string, args ...string) (result T) {
	t.Helper()
	stdout, stderr, status := offline(stdin, append(args, "-o", "json")...)
	if err := json.Unmarshal([]byte(stdout), &result); status != 0 || err != nil {
		t.Fatalf("%v: status %d, %v\n%s", args, status, err, stderr)
	}
	return result
}

func mentions(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}

func TestConvertPrintsObjectsAndNotesApart(t *testing.T) {
	stdout, stderr, status := offline("", "convert", "-f", "testdata/files/eks.yaml")
	mentions(t, stdout, "apiVersion: karpenter.sh/v1\n", "karpenter.azure.com/sku-cpu", "---\napiVersion: apps/v1")
	mentions(t, stderr, "instance-hypervisor", "eu-west-1a")
	if status != 0 || strings.Contains(stdout, "aws") {
		t.Errorf("status %d:\n%s", status, stdout)
	}
	list := offlineJSON[struct{ Items []struct{ Kind string } }](t, stdout, "convert", "-f", "-")
	if len(list.Items) != 2 || list.Items[0].Kind != "NodePool" {
		t.Errorf("got %+v", list)
	}
}

func TestConvertPrintsNothingOfBadInput(t *testing.T) {
	stdout, stderr, status := offline("", "convert", "-f", "testdata/files/eks.yaml", "testdata/files/stray-schedule.yaml")
	mentions(t, stderr, "stray-schedule.yaml", "NodePool nightly", "spec.disruption.schedule")
	if status != 2 || stdout != "" {
		t.Errorf("status %d:\n%s", status, stdout)
	}
}

func TestOddCharactersSurviveEncodingAndDriveNoTerminal(t *testing.T) {
	const escaped = `a\u009b31mb\u0085c\u202ed`
	input := `{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}, "data": {"text": "` + escaped + `"}}`
	asYAML, stderr, _ := offline(input, "convert", "-f", "-")
	if asJSON, _, _ := offline(asYAML, "convert", "-f", "-", "-o", "json"); !strings.Contains(asJSON, escaped) {
		t.Errorf("through YAML and back it is %s%s", asJSON, stderr)
	}
	pod := `{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a"}, "spec": {"containers": [{"name": "c"}],
		"volumes": [{"name": "v", "persistentVolumeClaim": {"claimName": "` + escaped + `"}}]}}`
	for _, format := range []string{"json", "yaml"} {
		if out, stderr, status := offline(pod, "plan", "-f", "-", "-o", format); status != 0 || !strings.Contains(out, "31mb") || strings.ContainsAny(out, "\u009b\u0085\u202e") {
			t.Errorf("as %s: %q%s", format, out, stderr)
		}
	}
}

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

package controlplane

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"

	"github.com/joiner-aks/joiner/engine/sim"
)

const auditFile = "audit.log"

const auditPolicy = `apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
- {level: None, users: ["system:apiserver", kube-scheduler, kube-controller-manager, kubelet]}
- {level: Metadata}
`

// Audited is one request from the audit log.
type Audited struct {
	sim.Request
	// Code is the HTTP status of the answer.
	Code int
}

// AuditLog returns the requests that user has made so far. It needs Options.Audit.
func (cp *ControlPlane) AuditLog(user string) ([]Audited, error) {
	log, err := os.ReadFile(filepath.Join(cp.Dir, auditFile))
	if err != nil {
		return nil, fmt.Errorf("read the audit log, which needs Options.Audit: %w", err)
	}
	var requests []Audited
	// The API server may be halfway through the last line.
	for line := range bytes.Lines(log[:bytes.LastIndexByte(log, '\n')+1]) {
		var event struct {
			Verb, Stage    string
			User           struct{ Username string }
			ObjectRef      struct{ APIGroup, Resource, Subresource, Namespace, Name string }
			ResponseStatus struct{ Code int }
		}
		if err := json.Unmarshal(line, &event); err != nil {
			return nil, err
		}
		// A watch is logged when it starts, and again when it ends.
		if event.User.Username != user || event.Verb == "watch" && event.Stage != "ResponseStarted" {
			continue
		}
		on := event.ObjectRef
		requests = append(requests, Audited{Code: event.ResponseStatus.Code, Request: sim.Request{
			User: user, Verb: event.Verb, Group: on.APIGroup, Resource: on.Resource, Subresource: on.Subresource,
			Namespace: on.Namespace, Name: on.Name, DryRun: bytes.Contains(line, []byte("dryRun=")),
		}})
	}
	return requests, nil
}

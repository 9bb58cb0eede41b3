package emulator

import (
	"cmp"
	"net/http"
	"slices"

	"github.com/Azure/agentbaker/aks-node-controller/pkg/nodeconfigutils"
)

// Extension is an extension of a VM, for inspection.
type Extension struct {
	Name, Type, State string
	Tags              map[string]string
}

type extensionProperties struct {
	ProvisioningState string `json:"provisioningState"`
	Publisher         string `json:"publisher,omitempty"`
	Type              string `json:"type"`
	ProtectedSettings struct {
		CommandToExecute string
	} `json:"protectedSettings,omitzero"`
}

const (
	scriptType  = "CustomScript"
	billingType = "Compute.AKS.Linux.Billing"
)

var publishers = map[string]string{scriptType: "Microsoft.Azure.Extensions", billingType: "Microsoft.AKS"}

func renderExtension(v *vm, x Extension) resource[extensionProperties] {
	return resource[extensionProperties]{ID: vmID(v.Name) + "/extensions/" + x.Name, Name: x.Name, Tags: x.Tags,
		Properties: extensionProperties{ProvisioningState: x.State, Type: x.Type}}
}

func (v *vm) extension(name string) int {
	return slices.IndexFunc(v.Extensions, func(x Extension) bool { return x.Name == name })
}

// scriptFailed quotes the script's output, as Azure does. A real trace can hold the bootstrap token.
func scriptFailed(exitCode int, token string) *Error {
	return errorf(http.StatusConflict, "VMExtensionProvisioningError", "VM has reported a failure when processing an extension. Error message: "+
		`'Enable failed: failed to execute command: command terminated with exit status=1 [stdout] { "ExitCode": "%d", "Output": "+ TLS_BOOTSTRAP_TOKEN=%s" } [stderr]'`, exitCode, token)
}

func (e *Emulator) putExtension(r *request) (reply, *Error) {
	var body resource[extensionProperties]
	v, absent := e.changeable(r)
	if fault := cmp.Or(absent, r.decode(&body), e.checkEnvelope(body.Location, body.Tags)); fault != nil {
		return reply{}, fault
	}
	p, name := body.Properties, r.PathValue("extension")
	switch {
	case p.Publisher == "" || publishers[p.Type] != p.Publisher:
		return reply{}, errorf(http.StatusNotFound, "ArtifactNotFound", "No extension has publisher '%s' and type '%s'.", p.Publisher, p.Type)
	case v.State == creating:
		return reply{}, errorf(http.StatusConflict, "OperationNotAllowed", "Cannot modify extensions in the VM when the VM is not running.")
	}
	i := v.extension(name)
	if i < 0 {
		i, v.Extensions = len(v.Extensions), append(v.Extensions, Extension{})
	}
	v.Extensions[i] = Extension{name, p.Type, creating, body.Tags}
	op := e.begin()
	finish := func() {
		fault := r.lateError()
		switch {
		case v.State == deleting:
			fault = &preempted
		case p.Type == scriptType && p.ProtectedSettings.CommandToExecute != nodeconfigutils.CSE:
			fault = scriptFailed(127, "")
		case p.Type == scriptType && v.exitCode != 0:
			fault = scriptFailed(v.exitCode, v.Config.GetBootstrappingConfig().GetTlsBootstrappingToken())
		}
		v.Extensions[i].State = stateAfter(fault)
		e.end(op, fault)
	}
	e.after(e.timing.Extension, func() {
		if p.Type == scriptType && !v.provisioned {
			v.waiting = append(v.waiting, finish)
			return
		}
		finish()
	})
	out := renderExtension(v, v.Extensions[i])
	if e.catchUp(); op.Status == succeeded {
		out.Properties.ProvisioningState = succeeded
	}
	return reply{http.StatusCreated, out, op}, nil
}

// endScript releases the extensions that wait for the bootstrap script.
func (e *Emulator) endScript(v *vm) {
	waiting := v.waiting
	v.provisioned, v.waiting = true, nil
	for _, finish := range waiting {
		finish()
	}
}

func (e *Emulator) patchExtension(r *request) (reply, *Error) {
	v, absent := e.changeable(r)
	tags, fault := r.tags()
	if fault = cmp.Or(absent, fault, r.lateError()); fault != nil {
		return reply{}, fault
	}
	i := v.extension(r.PathValue("extension"))
	if i < 0 {
		return reply{}, notFound("Microsoft.Compute/virtualMachines/extensions", r.PathValue("extension"))
	}
	v.Extensions[i].Tags = tags
	return ok(renderExtension(v, v.Extensions[i]))
}

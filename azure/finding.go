package azure

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/joiner-aks/joiner/engine/cloud"
)

// Status is how a check went.
type Status string

// Failed means that joiner cannot lead.
const (
	Passed  Status = "ok"
	Warning Status = "warning"
	Failed  Status = "failed"
)

// The subjects of checks.
const (
	checkSignIn     = "sign-in"
	checkCluster    = "cluster"
	checkNetwork    = "network"
	checkRivals     = "autoscalers"
	checkKubernetes = "kubernetes"
	checkToken      = "token"
	checkRoles      = "roles"
	checkOffer      = "sizes"
	checkQuota      = "quota"
	checkClasses    = "node classes"
)

// Finding is the result of a check. A failed one is also the error of Open and Connect.
type Finding struct {
	Check  string `json:"check"`
	Status Status `json:"status"`
	Detail string `json:"detail"`
	// Fix is a command where there is one.
	Fix string `json:"fix,omitempty"`
}

func (f Finding) Error() string { return f.Detail + "\nFix: " + f.Fix }

func fail(check, detail, fix string) Finding { return Finding{check, Failed, detail, fix} }

func pass(check, format string, args ...any) Finding {
	return Finding{Check: check, Status: Passed, Detail: fmt.Sprintf(format, args...)}
}

const roleNetwork = "Network Contributor"

func (c *Clients) grant(role, scope string) string {
	return fmt.Sprintf("az role assignment create --assignee %s --role '%s' --scope '%s'", cmp.Or(c.ObjectID, "OBJECT_ID"), role, scope)
}

// unreadable reports a failed read, with the role that allows it if that is what is missing.
func (c *Clients) unreadable(check string, err error, role, scope string) Finding {
	if e, ok := errors.AsType[*cloud.Error](err); ok && strings.HasSuffix(e.Code, "AuthorizationFailed") {
		return fail(check, err.Error(), c.grant(role, scope))
	}
	return fail(check, err.Error(), "Check that "+scope+" exists and that Azure can be reached, and try again")
}

func (c *Clients) az(command, flags string) string {
	return strings.TrimSpace(fmt.Sprintf("az aks %s -g '%s' -n %s %s", command, c.id.ResourceGroupName, c.id.Name, flags))
}

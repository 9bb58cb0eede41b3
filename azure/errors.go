package azure

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/apis/aks"
	"github.com/joiner-aks/joiner/engine/catalog"
	"github.com/joiner-aks/joiner/engine/cloud"
)

const (
	codeAnotherOperation = "RetryableErrorDueToAnotherOperation"
	codeMissingReference = "InvalidResourceReference"
)

// How long a failure rules out offerings.
const (
	// Capacity comes back as other customers leave, which takes a while.
	stockOut = time.Hour
	// An on-demand size that is not offered is a restriction on the subscription, which only a support request lifts.
	notOffered = 23 * time.Hour
	// Family quota comes back when any node of the family goes.
	familyQuotaFull = 10 * time.Minute
	// Regional quota stops nearly everything, so it only bridges the time until usage is read again.
	regionalQuotaFull = 2 * time.Minute
	// A size that cannot be had with one class's settings may well suit another's.
	sizeRejected = 10 * time.Minute
	// Azure holds the NIC of a failed create for this long.
	nicReservation = 180 * time.Second
)

// failure is an error of Azure's before it is classified. The status of a failed operation is 200.
type failure struct {
	status                   int
	code, message, requestID string
	retryAfter               time.Duration
}

func (f *failure) Error() string { return f.code + ": " + f.message }

func errorBody(resp *http.Response) (code, message string) {
	var body struct {
		Error struct{ Code, Message string }
	}
	_ = runtime.UnmarshalAsJSON(resp, &body) // a proxy's error page has neither
	return body.Error.Code, body.Error.Message
}

func failureOf(err error) *failure {
	if f, ok := errors.AsType[*failure](err); ok {
		return f
	}
	re, ok := errors.AsType[*azcore.ResponseError](err)
	if !ok {
		return &failure{code: "Unreachable", message: err.Error()}
	}
	_, message := errorBody(re.RawResponse)
	return &failure{re.StatusCode, cmp.Or(re.ErrorCode, "HTTP"+strconv.Itoa(re.StatusCode)), cmp.Or(message, http.StatusText(re.StatusCode)),
		re.RawResponse.Header.Get("X-Ms-Request-Id"), retryAfter(re.RawResponse)}
}

func isNotFound(err error) bool {
	re, ok := errors.AsType[*azcore.ResponseError](err)
	return ok && re.StatusCode == http.StatusNotFound
}

// secrets matches a bootstrap token, and base64 long enough to be custom data that Azure quotes back.
var secrets = regexp.MustCompile(`\b[a-z0-9]{6}\.[a-z0-9]{16}\b|[A-Za-z0-9+/]{200,}=*`)

func refused(code, format string, args ...any) *cloud.Error {
	return &cloud.Error{Class: cloud.Refused, Code: code, Message: fmt.Sprintf(format, args...)}
}

func refusedName(code, format string, args ...any) *cloud.Error {
	e := refused(code, format, args...)
	e.OneClaim = true
	return e
}

// classify turns any error into a *cloud.Error that says what was being done. It keeps nothing
// of the original, whose text holds the whole reply. Only a cancellation passes through.
func classify(doing string, err error) error {
	if _, done := errors.AsType[*cloud.Error](err); err == nil || done || errors.Is(err, context.Canceled) {
		return err
	}
	return failureOf(err).classify(doing)
}

func (f *failure) classify(doing string) *cloud.Error {
	e := &cloud.Error{Code: f.code, RequestID: f.requestID, RetryAfter: f.retryAfter}
	message, advice := secrets.ReplaceAllString(f.message, "[redacted]"), ""
	switch {
	case f.status == http.StatusTooManyRequests, f.code == codeAnotherOperation:
	case f.code == "NicReservedForAnotherVm":
		e.RetryAfter = nicReservation
	case f.code == "VMExtensionProvisioningError":
		e.Class, message = cloud.Bootstrap, scriptFailure(f.message)
	case f.code == "OSProvisioningTimedOut":
		e.Class, advice = cloud.Bootstrap, "If it repeats, pin an older image with the annotation "+aks.ImageVersionAnnotation+"."
	case f.code == "SubnetIsFull":
		e.Class, advice = cloud.Refused, "Free some addresses, or give the node class another vnetSubnetID."
	case f.status == http.StatusUnauthorized:
		e.Class, advice = cloud.Refused, "Sign in again with `az login`."
	case f.code == "RequestDisallowedByPolicy":
		e.Class, advice = cloud.Refused, "Meet the policy in the node class, or exempt the node resource group."
	case f.status == http.StatusForbidden, strings.HasSuffix(f.code, "AuthorizationFailed"):
		e.Class, advice = cloud.Refused, "Run `joiner doctor` for the role to grant."
	case f.status == http.StatusBadRequest && f.code != "NicInUse", f.code == codeMissingReference:
		e.Class = cloud.Refused
	}
	e.Message = strings.TrimSpace(fmt.Sprintf("cannot %s: %s %s", doing, strings.TrimSpace(message), advice))
	return e
}

// classifyCreate also works out which offerings a failed create of o rules out.
func classifyCreate(err error, size *catalog.Size, o apis.Offering, c *catalog.Catalog) error {
	if errors.Is(err, context.Canceled) {
		return err
	}
	f := failureOf(err)
	e := f.classify(fmt.Sprintf("create a %s %s in zone %s", o.CapacityType, o.InstanceType, o.Zone))
	if f.status != http.StatusTooManyRequests && size != nil {
		if e.Blocks = f.blocks(size, o, c); len(e.Blocks) > 0 {
			e.Class = cloud.Unavailable
		}
	}
	return e
}

var quotaFigures = regexp.MustCompile(`Current Limit: (\d+), Current Usage: (\d+)`)

func (f *failure) blocks(size *catalog.Size, o apis.Offering, c *catalog.Catalog) (blocks []catalog.Block) {
	// Where a size cannot be had, nor can the larger ones of its family, which need more of the same hardware.
	base := catalog.Block{QuotaFamily: size.QuotaFamily, MinVCPUs: size.VCPUs, Reason: f.code}
	if size.QuotaFamily == "" {
		base.InstanceType = size.Name
	}
	zone, scope := []string{o.Zone}, []string{o.Zone}
	for _, z := range size.Zones {
		if label := c.ZoneLabel(z); o.Zone != aks.NoZone && label != o.Zone {
			scope = append(scope, label)
		}
	}
	in := func(zones []string, capacityType string, length time.Duration) []catalog.Block {
		for _, z := range zones {
			b := base
			b.Zone, b.CapacityType, b.Until = z, capacityType, time.Now().Add(length)
			blocks = append(blocks, b)
		}
		return blocks
	}
	switch f.code {
	case "ZonalAllocationFailed":
		return in(zone, "", stockOut)
	case "AllocationFailed":
		return in(scope, "", stockOut)
	case "OverconstrainedZonalAllocationRequest":
		return in(zone, o.CapacityType, stockOut)
	case "OverconstrainedAllocationRequest":
		return in(scope, o.CapacityType, stockOut)
	case "SkuNotAvailable":
		if o.CapacityType == karpv1.CapacityTypeSpot {
			return in(scope, o.CapacityType, stockOut)
		}
		return in(scope, o.CapacityType, notOffered)
	case "OperationNotAllowed", "QuotaExceeded":
		if b, ok := f.quotaBlock(base, size, o.CapacityType); ok {
			return []catalog.Block{b}
		}
	}
	if f.status == http.StatusBadRequest && strings.Contains(f.message, size.Name) {
		base = catalog.Block{InstanceType: size.Name, Reason: f.code}
		return in([]string{""}, "", sizeRejected)
	}
	return nil
}

// quotaBlock rules out, in every zone, each size that needs more vCPUs than the quota has left.
func (f *failure) quotaBlock(b catalog.Block, size *catalog.Size, capacityType string) (_ catalog.Block, ok bool) {
	limit, figures, length := -1, "", familyQuotaFull
	if m := quotaFigures.FindStringSubmatch(f.message); m != nil {
		limit, _ = strconv.Atoi(m[1])
		used, _ := strconv.Atoi(m[2])
		b.MinVCPUs, figures = min(size.VCPUs, max(0, limit-used)+1), fmt.Sprintf(" (%d of %d vCPUs in use)", used, limit)
	}
	switch {
	case strings.Contains(f.message, "LowPriorityCores"):
		b.Reason, b.QuotaFamily, b.InstanceType, length = "spot quota", "", "", stockOut
	case strings.Contains(f.message, "Total Regional Cores quota"):
		b.Reason, b.QuotaFamily, b.InstanceType, length = "regional quota", "", "", regionalQuotaFull
	case strings.Contains(f.message, " Cores quota"):
		if b.Reason = size.QuotaFamily + " quota"; limit == 0 {
			length = stockOut
		}
	default:
		return b, false
	}
	b.Reason, b.CapacityType, b.Until = b.Reason+figures, capacityType, time.Now().Add(length)
	return b, true
}

// exitCodes are those of the image's bootstrap script that have a known cause.
var exitCodes = map[string]string{
	"31":  "Kubernetes could not be downloaded; check the subnet's outbound access",
	"34":  "the kubelet did not start; check the node class's kubelet settings",
	"41":  "the network plugin could not be downloaded; check the subnet's outbound access",
	"50":  "the VM has no outbound access; check the subnet's routes, firewall and security group",
	"51":  "the API server cannot be reached; check its authorized IP ranges and the subnet's firewall",
	"52":  "the API server's name does not resolve; check the virtual network's DNS servers",
	"53":  "the API server's name does not resolve in Azure DNS; check the private DNS zone's link to the virtual network",
	"84":  "the GPU driver did not start; try another image, or gpu.mode None",
	"85":  "the GPU driver could not be installed; try another image, or gpu.mode None",
	"124": "the script gave up after 15 minutes",
	"205": "the registry credential provider could not be downloaded; check the subnet's outbound access",
}

// The script's own code comes first: the command that waits for it exits with 1 whatever the cause.
var exitCodePatterns = []*regexp.Regexp{regexp.MustCompile(`ExitCode\\*"\s*:\s*\\*"?(\d+)`), regexp.MustCompile(`exit status=(\d+)`)}

// scriptFailure keeps only the exit code of a message, because the script's trace can hold the bootstrap token.
func scriptFailure(message string) string {
	const where = "see /var/log/azure/cluster-provision.log on the VM"
	for _, pattern := range exitCodePatterns {
		if m := pattern.FindStringSubmatch(message); m != nil {
			return "exit code " + m[1] + ": " + cmp.Or(exitCodes[m[1]], where)
		}
	}
	return "the script failed without an exit code; " + where
}

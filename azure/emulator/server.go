package emulator

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/timing"
)

// URL is the address to give a client that uses an Emulator as its transport. Nothing listens there.
const URL = "http://localhost:1"

// Op names a kind of call.
type Op string

// The calls that the Emulator serves.
const (
	ListClusters    Op = "ListClusters"
	GetCluster      Op = "GetCluster"
	ListSKUs        Op = "ListSKUs"
	ListUsages      Op = "ListUsages"
	ListImages      Op = "ListImages"
	ListPrices      Op = "ListPrices"
	ListPermissions Op = "ListPermissions"
	ReadNetwork     Op = "ReadNetwork"
	CreateNIC       Op = "CreateNIC"
	GetNIC          Op = "GetNIC"
	ListNICs        Op = "ListNICs"
	UpdateNIC       Op = "UpdateNIC"
	DeleteNIC       Op = "DeleteNIC"
	CreateVM        Op = "CreateVM"
	GetVM           Op = "GetVM"
	ListVMs         Op = "ListVMs"
	UpdateVM        Op = "UpdateVM"
	DeleteVM        Op = "DeleteVM"
	CreateExtension Op = "CreateExtension"
	UpdateExtension Op = "UpdateExtension"
	Poll            Op = "Poll"
)

// Call is one request and how it was answered.
type Call struct {
	Time   time.Time
	Op     Op
	Method string
	// Name is that of the VM or NIC, if the call has one.
	Name string
	// Offering is what a CreateVM asked for, without a price.
	Offering apis.Offering
	Status   int
	// Code is the error's, and empty for a call that succeeded or failed only when it was polled.
	Code string
}

// maxCalls bounds the log of a long demonstration.
const maxCalls = 200_000

type request struct {
	*http.Request
	Call
	body []byte
	// late is the injected fault that the request's operation will end with.
	late *Fault
}

type reply struct {
	status    int
	body      any
	operation *operation
}

type handler func(*request) (reply, *Error)

func ok(body any) (reply, *Error) { return reply{status: http.StatusOK, body: body}, nil }

func (e *Emulator) routes() *http.ServeMux {
	const (
		subscription = "/subscriptions/{subscription}"
		compute      = subscription + "/providers/microsoft.compute"
		group        = subscription + "/resourcegroups/{group}/providers"
		vms          = group + "/microsoft.compute/virtualmachines"
		network      = group + "/microsoft.network"
		nics         = network + "/networkinterfaces"
		permissions  = "/microsoft.authorization/permissions"
	)
	mux := http.NewServeMux()
	route := func(pattern string, op Op, action string, h handler) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) { e.serve(w, r, op, action, h) })
	}
	route("GET /api/retail/prices", ListPrices, "", e.listPrices)
	route("GET "+subscription+"/providers/microsoft.containerservice/managedclusters", ListClusters, "", e.listClusters)
	route("GET "+subscription+"/resourcegroups/{clustergroup}/providers/microsoft.containerservice/managedclusters/{cluster}",
		GetCluster, "Microsoft.ContainerService/managedClusters/read", e.getCluster)
	route("GET "+compute+"/skus", ListSKUs, "", e.listSKUs)
	route("GET "+compute+"/locations/{location}/usages", ListUsages, "Microsoft.Compute/locations/usages/read", e.listUsages)
	route("GET "+compute+"/locations/{location}/communitygalleries/{gallery}/images/{definition}/versions", ListImages, "", e.listImages)
	route("GET "+compute+"/locations/{location}/operations/{operation}", Poll, "", e.poll)
	route("GET "+group+permissions, ListPermissions, "", e.listPermissions)
	route("GET "+network+"/virtualnetworks/{vnet}/subnets/{subnet}/providers"+permissions, ListPermissions, "", e.listPermissions)
	route("GET "+group+"/microsoft.managedidentity/userassignedidentities/{identity}/providers"+permissions, ListPermissions, "", e.listPermissions)
	route("GET "+network+"/virtualnetworks", ReadNetwork, "Microsoft.Network/virtualNetworks/read", e.listVNets)
	route("GET "+network+"/virtualnetworks/{vnet}", ReadNetwork, "Microsoft.Network/virtualNetworks/read", e.getVNet)
	route("GET "+network+"/virtualnetworks/{vnet}/subnets/{subnet}", ReadNetwork, "Microsoft.Network/virtualNetworks/subnets/read", e.getSubnet)
	route("GET "+network+"/networksecuritygroups", ReadNetwork, "Microsoft.Network/networkSecurityGroups/read", e.listSecurityGroups)
	route("GET "+network+"/loadbalancers", ReadNetwork, "Microsoft.Network/loadBalancers/read", e.listLoadBalancers)
	route("GET "+nics, ListNICs, "Microsoft.Network/networkInterfaces/read", e.listNICs)
	route("GET "+nics+"/{name}", GetNIC, "Microsoft.Network/networkInterfaces/read", e.getNIC)
	route("PUT "+nics+"/{name}", CreateNIC, "Microsoft.Network/networkInterfaces/write", e.putNIC)
	route("PATCH "+nics+"/{name}", UpdateNIC, "Microsoft.Network/networkInterfaces/write", e.patchNIC)
	route("DELETE "+nics+"/{name}", DeleteNIC, "Microsoft.Network/networkInterfaces/delete", e.deleteNIC)
	route("GET "+vms, ListVMs, "Microsoft.Compute/virtualMachines/read", e.listVMs)
	route("GET "+vms+"/{name}", GetVM, "Microsoft.Compute/virtualMachines/read", e.getVM)
	route("PUT "+vms+"/{name}", CreateVM, "Microsoft.Compute/virtualMachines/write", e.putVM)
	route("PATCH "+vms+"/{name}", UpdateVM, "Microsoft.Compute/virtualMachines/write", e.patchVM)
	route("DELETE "+vms+"/{name}", DeleteVM, "Microsoft.Compute/virtualMachines/delete", e.deleteVM)
	route("PUT "+vms+"/{name}/extensions/{extension}", CreateExtension, "Microsoft.Compute/virtualMachines/extensions/write", e.putExtension)
	route("PATCH "+vms+"/{name}/extensions/{extension}", UpdateExtension, "Microsoft.Compute/virtualMachines/extensions/write", e.patchExtension)
	return mux
}

// ServeHTTP serves both APIs. Like Resource Manager it ignores the case of paths.
func (e *Emulator) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	r = r.Clone(r.Context())
	r.URL.Path, r.URL.RawPath = strings.ToLower(r.URL.Path), ""
	e.mux.ServeHTTP(w, r)
}

// RoundTrip serves a request in memory.
func (e *Emulator) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.Body != nil {
		defer r.Body.Close()
	}
	recorder := httptest.NewRecorder()
	e.ServeHTTP(recorder, r)
	if err := r.Context().Err(); err != nil {
		return nil, err
	}
	response := recorder.Result()
	response.Request = r
	return response, nil
}

func (e *Emulator) serve(w http.ResponseWriter, hr *http.Request, op Op, action string, h handler) {
	r := &request{Request: hr, Call: Call{Op: op, Method: hr.Method, Name: hr.PathValue("name")}}
	if hr.Body != nil {
		r.body, _ = io.ReadAll(io.LimitReader(hr.Body, 4<<20)) // a cut body fails to decode
	}
	e.mu.Lock()
	latency := e.timing.Request
	e.mu.Unlock()
	if timing.Sleep(hr.Context(), latency) != nil {
		return
	}
	body := e.answer(w.Header(), r, action, h)
	w.WriteHeader(r.Status)
	_, _ = w.Write(body)
}

func (e *Emulator) answer(header http.Header, r *request, action string, h handler) (body []byte) {
	defer e.lock()()
	e.serial++
	header.Set("Content-Type", "application/json")
	header.Set("X-Ms-Request-Id", fmt.Sprintf("00000000-0000-0000-0000-%012d", e.serial))
	rep, fault := e.dispatch(r, action, h)
	if fault != nil {
		rep, r.Code = reply{status: fault.Status, body: operationStatus{Error: fault}}, fault.Code
		if fault.RetryAfter > 0 {
			header.Set("Retry-After", strconv.Itoa(int((fault.RetryAfter+time.Second-1)/time.Second)))
		}
	}
	if op := rep.operation; op != nil && op.Status != succeeded {
		header.Set("Azure-AsyncOperation", fmt.Sprintf("http://%s%s/providers/Microsoft.Compute/locations/%s/operations/%s?api-version=%s",
			r.Host, subscriptionID, e.catalog.Region, op.id, r.URL.Query().Get("api-version")))
	}
	r.Time, r.Status = time.Now(), rep.status
	if len(e.calls) == maxCalls {
		e.calls = slices.Delete(e.calls, 0, maxCalls/2)
	}
	e.calls = append(e.calls, r.Call)
	if rep.body != nil {
		body, _ = json.Marshal(rep.body) // every body is one of this package's or the SDK's models
	}
	return body
}

func (e *Emulator) dispatch(r *request, action string, h handler) (reply, *Error) {
	if r.Op == CreateVM {
		r.Offering = e.offeringAsked(r)
	}
	if r.Op == ListPrices {
		if fault := e.injected(r); fault != nil {
			return reply{}, fault
		}
		return h(r)
	}
	for _, check := range []func() *Error{
		func() *Error { return e.addressed(r) },
		func() *Error { return e.throttle(r) },
		func() *Error { return e.authorize(action, r.URL.Path) },
		func() *Error { return e.injected(r) },
	} {
		if fault := check(); fault != nil {
			return reply{}, fault
		}
	}
	return e.unreliably(r, h)
}

func (e *Emulator) addressed(r *request) *Error {
	group, location := r.PathValue("group"), r.PathValue("location")
	switch {
	case !strings.HasPrefix(r.Header.Get("Authorization"), "Bearer "):
		return errorf(http.StatusUnauthorized, "AuthenticationFailed", "The Authorization header is missing.")
	case r.URL.Query().Get("api-version") == "":
		return errorf(http.StatusBadRequest, "MissingApiVersionParameter", "Every request needs an api-version.")
	case r.PathValue("subscription") != Subscription:
		return errorf(http.StatusNotFound, "SubscriptionNotFound", "The subscription '%s' could not be found.", r.PathValue("subscription"))
	case group != "" && !strings.EqualFold(group, NodeResourceGroup):
		return errorf(http.StatusNotFound, "ResourceGroupNotFound", "Resource group '%s' could not be found.", group)
	case location != "" && location != e.catalog.Region:
		return errorf(http.StatusBadRequest, "NoRegisteredProviderFound", "No provider is registered for location '%s'.", location)
	}
	return nil
}

func (r *request) decode(into any) *Error {
	if err := json.Unmarshal(r.body, into); err != nil {
		return errorf(http.StatusBadRequest, "InvalidRequestContent", "The request content could not be deserialized: %v", err)
	}
	return nil
}

type page[T any] struct {
	Value    []T    `json:"value"`
	NextLink string `json:"nextLink,omitempty"`
}

func (r *request) link(key, value string) string {
	query := r.URL.Query()
	query.Set(key, value)
	return "http://" + r.Host + r.URL.Path + "?" + query.Encode()
}

// pageOf pages a list that only grows at its end.
func pageOf[S, T any](r *request, size int, all []S, render func(S) T) page[T] {
	from, _ := strconv.Atoi(r.URL.Query().Get("$skip"))
	from = min(max(from, 0), len(all))
	p := page[T]{Value: []T{}}
	for _, item := range all[from:min(from+size, len(all))] {
		p.Value = append(p.Value, render(item))
	}
	if from+size < len(all) {
		p.NextLink = r.link("$skip", strconv.Itoa(from+size))
	}
	return p
}

// pageByName pages resources, which may come and go between pages.
func pageByName[S, T any](r *request, size int, all map[string]S, render func(S) T) page[T] {
	after := r.URL.Query().Get("$skiptoken")
	names := slices.DeleteFunc(slices.Collect(maps.Keys(all)), func(name string) bool { return name <= after })
	slices.Sort(names)
	p := page[T]{Value: []T{}}
	for _, name := range names[:min(size, len(names))] {
		p.Value = append(p.Value, render(all[name]))
	}
	if len(names) > size {
		p.NextLink = r.link("$skiptoken", names[size-1])
	}
	return p
}

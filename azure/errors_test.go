package azure

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/joiner-aks/joiner/azure/emulator"
	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/apis/aks"
	"github.com/joiner-aks/joiner/engine/catalog"
	"github.com/joiner-aks/joiner/engine/cloud"
)

// probes stand for each direction in which a block of a D4 in zone 1 could reach.
func probes(tried apis.Offering) map[string]apis.Offering {
	other := map[string]string{"spot": "on-demand", "on-demand": "spot"}[tried.CapacityType]
	with := func(size, zone, capacityType string) apis.Offering {
		return apis.Offering{InstanceType: size, Zone: zone, CapacityType: capacityType}
	}
	return map[string]apis.Offering{
		"itself": tried, "smaller": with(d2, tried.Zone, tried.CapacityType), "larger": with(d8, tried.Zone, tried.CapacityType),
		"family": with(a4, tried.Zone, tried.CapacityType), "zone": with(d4, "westus2-2", tried.CapacityType),
		"zoneless": with(d4, aks.NoZone, tried.CapacityType), "type": with(d4, tried.Zone, other),
	}
}

func (w *world) blocked(tried apis.Offering, blocks []catalog.Block, after time.Duration) string {
	c := *w.store.Get()
	c.Blocks = blocks
	var names []string
	for name, o := range probes(tried) {
		if c.Blocked(c.Size(o.InstanceType), o.Zone, o.CapacityType, time.Now().Add(after)) != nil {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return strings.Join(names, " ")
}

func TestEachCapacityErrorBlocksItsScopeAtTheStartOrTheEnd(t *testing.T) {
	type row struct {
		fault   emulator.Error
		tried   apis.Offering
		blocked string
		length  time.Duration
		late    bool
	}
	zoneless := onDemand(d4)
	zoneless.Zone = aks.NoZone
	rows := map[string]row{
		"spot quota":            {fault: emulator.SpotQuotaExceeded, tried: spot(d4), blocked: "family itself larger smaller zone zoneless", length: time.Hour},
		"family quota":          {fault: emulator.FamilyQuotaExceeded, tried: onDemand(d4), blocked: "itself larger smaller zone zoneless", length: 10 * time.Minute},
		"family quota of 0":     {fault: emulator.QuotaExceeded("Standard NCASv3_T4 Family Cores", 0, 0, 4), tried: onDemand(d4), blocked: "itself larger smaller zone zoneless", length: time.Hour},
		"family quota, 2 left":  {fault: emulator.QuotaExceeded(dFamily+" Cores", 10, 8, 4), tried: onDemand(d4), blocked: "itself larger zone zoneless", length: 10 * time.Minute},
		"regional quota":        {fault: emulator.RegionalQuotaExceeded, tried: onDemand(d4), blocked: "family itself larger smaller zone zoneless", length: 2 * time.Minute},
		"no spot SKU":           {fault: emulator.SkuNotAvailable, tried: spot(d4), blocked: "itself larger zone", length: time.Hour},
		"no SKU":                {fault: emulator.SkuNotAvailable, tried: onDemand(d4), blocked: "itself larger zone", length: 23 * time.Hour},
		"zonal allocation":      {fault: emulator.ZonalAllocationFailed, tried: onDemand(d4), blocked: "itself larger type", length: time.Hour},
		"allocation":            {fault: emulator.AllocationFailed, tried: onDemand(d4), blocked: "itself larger type zone", length: time.Hour},
		"regional allocation":   {fault: emulator.AllocationFailed, tried: zoneless, blocked: "itself larger type zoneless", length: time.Hour},
		"overconstrained zonal": {fault: emulator.OverconstrainedZonal, tried: onDemand(d4), blocked: "itself larger", length: time.Hour},
		"overconstrained":       {fault: emulator.Overconstrained, tried: spot(d4), blocked: "itself larger zone", length: time.Hour},
	}
	all := map[string]row{}
	for name, r := range rows {
		all[name] = r
		r.late = true
		all[name+", late"] = r
	}
	each(t, connected, all, func(w *world, r row) {
		w.azure.Inject(emulator.Fault{Op: emulator.CreateVM, Error: r.fault, Late: r.late, Times: 1})
		_, err := w.launch("a", r.tried)
		e := w.wantClass(err, cloud.Unavailable)
		if e.Code != r.fault.Code || e.RequestID == "" || len(w.azure.VMs()) > 0 {
			w.Errorf("got %+v, and %d VMs are left", e, len(w.azure.VMs()))
		}
		if before, after := w.blocked(r.tried, e.Blocks, r.length-10*time.Second), w.blocked(r.tried, e.Blocks, r.length); before != r.blocked || after != "" {
			w.Errorf("blocked %q until %v and %q then; want %q", before, r.length, after, r.blocked)
		}
		w.boot(w.request("a", onDemand(a4), aks.Spec{}))
		w.wantResources(1, 1)
	})
}

func TestErrorsThatBlockNoSize(t *testing.T) {
	type row struct {
		op    emulator.Op
		fault emulator.Error
		class cloud.Class
		text  string
	}
	rows := map[string]row{
		"subnet":        {emulator.CreateNIC, emulator.SubnetIsFull, cloud.Refused, "vnetSubnetID"},
		"busy":          {emulator.CreateNIC, emulator.AnotherOperation, cloud.Transient, "Another operation"},
		"reserved":      {emulator.CreateVM, emulator.NICReserved, cloud.Transient, "reserved"},
		"role":          {emulator.CreateVM, emulator.AuthorizationFailed, cloud.Refused, "virtualMachines/write' over scope"},
		"linked role":   {emulator.CreateNIC, emulator.LinkedAuthorizationFailed, cloud.Refused, "subnets/join/action"},
		"deny":          {emulator.CreateVM, emulator.DenyAssignment, cloud.Refused, "joiner doctor"},
		"policy":        {emulator.CreateVM, emulator.DisallowedByPolicy, cloud.Refused, "Require a tag"},
		"OS timed out":  {emulator.CreateVM, emulator.OSProvisioningTimedOut, cloud.Bootstrap, aks.ImageVersionAnnotation},
		"script":        {emulator.CreateExtension, emulator.ExtensionFailed, cloud.Bootstrap, "exit code 50: the VM has no outbound access"},
		"server error":  {emulator.CreateVM, emulator.InternalError, cloud.Transient, "internal"},
		"429, no quota": {emulator.CreateVM, emulator.Error{Status: 429, Code: "OperationNotAllowed", Message: "Family Cores quota of calls"}, cloud.Transient, "calls"},
	}
	for _, late := range []bool{false, true} {
		if late {
			delete(rows, "429, no quota") // the end of an operation has no status
		}
		t.Run(fmt.Sprint("late=", late), func(t *testing.T) {
			each(t, connected, rows, func(w *world, r row) {
				remove := w.azure.Inject(emulator.Fault{Op: r.op, Error: r.fault, Late: late})
				req := w.request("a", onDemand(d4), aks.Spec{})
				_, err := w.p.Launch(w.ctx, req)
				if err == nil {
					err = w.p.Finish(w.ctx, req.Claim.Name)
				}
				e := w.wantClass(err, r.class)
				if wantText(w, e.Message, r.text); len(e.Blocks) > 0 || r.fault == emulator.NICReserved && e.RetryAfter != 180*time.Second {
					w.Errorf("got %+v", e)
				}
				remove()
				w.boot(req)
				w.wantResources(1, 1)
			})
		})
	}
}

func TestAStaleBackendPoolIsReloadedOnce(t *testing.T) {
	connected(t, func(w *world) {
		w.boot(w.request("a", onDemand(d4), aks.Spec{}))
		w.azure.SetBackendPools(emulator.OutboundPool)
		w.boot(w.request("b", onDemand(d4), aks.Spec{}))
		w.azure.Inject(emulator.Fault{Op: emulator.CreateNIC, Error: emulator.MissingBackendPool})
		_, err := w.launch("c", onDemand(d4))
		if _ = w.wantClass(err, cloud.Refused); len(w.azure.Calls(emulator.CreateNIC)) != 5 {
			w.Errorf("calls: %v", w.azure.Calls(emulator.CreateNIC))
		}
	})
}

func TestCase23AQuotaRefusalRulesOutTheSiblingsAndShowsTheFigures(t *testing.T) {
	connected(t, func(w *world) {
		w.refresh()
		w.azure.SetQuota(dFamily, 100, 96)
		w.boot(w.request("a", onDemand(d4), aks.Spec{}))
		_, err := w.launch("b", onDemand(d4))
		blocks := w.wantClass(err, cloud.Unavailable).Blocks
		wantText(w, blocks[0].Reason, dFamily, "100 of 100")
		if got := w.blocked(onDemand(d4), blocks, 0); got != "itself larger smaller zone zoneless" {
			w.Errorf("blocked: %s", got)
		}
		w.wait(2 * quotaGap)
		if q := w.store.Get().Quota[catalog.QuotaKey(dFamily)]; q.Limit != 100 || q.Used != 100 {
			w.Errorf("the store has %+v", q)
		}
	})
}

func TestAFailedBootstrapGivesItsExitCodeAndNeverItsOutput(t *testing.T) {
	each(t, connected, map[string]int{"known": 51, "unknown": 7}, func(w *world, code int) {
		w.azure.Misboot(emulator.Quirk{ExitCode: code})
		req := w.request("a", onDemand(d4), aks.Spec{})
		_, err := w.p.Launch(w.ctx, req)
		w.must(err)
		for range 2 {
			e := w.wantClass(w.p.Finish(w.ctx, req.Claim.Name), cloud.Bootstrap)
			if wantText(w, e.Message, fmt.Sprint("exit code ", code, ": "), exitCodes[fmt.Sprint(code)]); strings.Contains(e.Message, "TOKEN") {
				w.Errorf("the script's output is in %q", e.Message)
			}
		}
	})
}

package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/engine"
	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/apis/aks"
	"github.com/joiner-aks/joiner/engine/cluster"
	"github.com/joiner-aks/joiner/engine/companion"
)

// leadership is how much a command wants to lead.
type leadership int

const (
	neverLead leadership = iota
	// mayLead leads unless the cluster shows any trace of another engine.
	mayLead
	mustLead
)

// checkLead decides whether to lead, before any Azure credential is asked for.
func checkLead(ctx context.Context, cfg *rest.Config, leads leadership) (bool, error) {
	if leads == neverLead {
		return false, nil
	}
	c, err := cluster.NewClient(cfg)
	if err != nil {
		return false, err
	}
	snap, missing, err := readControl(ctx, c)
	if err != nil {
		return false, err
	}
	other := companion.Detect(snap, time.Now())
	switch {
	case other.Alive && leads == mustLead:
		return false, fmt.Errorf("cannot lead while %s runs (%s): both would launch nodes for the same pods\nLeave out --lead to supervise it, or stop it first", other.Who, other.How)
	case missing.own:
		return false, engine.ErrNotInstalled
	case other.Who != "" && leads == mayLead:
		return false, nil
	case missing.karpenter:
		return false, errors.New("the NodePool, NodeClaim and AKSNodeClass CRDs are not all installed; run `joiner install --default-pools`")
	}
	return true, nil
}

type missingCRDs struct{ own, karpenter bool }

// readControl reads just enough to tell who is in charge of a cluster.
func readControl(ctx context.Context, c client.Client) (_ *cluster.Snapshot, missing missingCRDs, _ error) {
	state := cluster.NewState()
	named := func(name string) []client.ListOption {
		return []client.ListOption{client.MatchingFields{"metadata.name": name}}
	}
	one := []client.ListOption{client.Limit(1)}
	for _, read := range []struct {
		list    client.ObjectList
		options []client.ListOption
		missing *bool
	}{
		{&karpv1.NodePoolList{}, nil, &missing.karpenter},
		{&karpv1.NodeClaimList{}, one, &missing.karpenter},
		{&aks.AKSNodeClassList{}, one, &missing.karpenter},
		{&apis.ProposalList{}, one, &missing.own},
		{&apis.SupervisionList{}, one, &missing.own},
		{&coordinationv1.LeaseList{}, named(cluster.KarpenterLease), nil},
		{&coordinationv1.LeaseList{}, append(named(apis.LeaseName), client.InNamespace(apis.LeaseNamespace)), nil},
	} {
		err := c.List(ctx, read.list, read.options...)
		if apierrors.IsNotFound(err) && read.missing != nil {
			*read.missing = true
			continue
		}
		if err == nil {
			err = meta.EachListItem(read.list, func(o runtime.Object) error {
				state.Put(o.(client.Object))
				return nil
			})
		}
		if err != nil {
			return nil, missing, err
		}
	}
	return state.Snapshot(), missing, nil
}

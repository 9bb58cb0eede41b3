package main

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/azure"
	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/apis/aks"
	"github.com/joiner-aks/joiner/engine/cluster"
)

func newDoctorCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check whether joiner can lead this cluster, and say how to fix what it cannot",
		Long: "Check the Azure sign-in, roles, network mode, bootstrap token, quota, CRDs and other autoscalers.\n" +
			"It changes nothing, and exits with 1 if joiner could not lead.",
		Args: takes(0, 0),
	}
	var options azure.Options
	options.AddFlags(cmd.Flags())
	kube, out := addKubeFlags(cmd), addOutput(cmd)
	showSettings := cmd.Flags().Bool("settings", false, "also list the discovered settings, which --azure-set overrides")
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if err := options.Validate(); err != nil {
			return usageError{err}
		}
		if options.Config, _, err = kube.config(); err != nil {
			return err
		}
		if options.Client, err = cluster.NewClient(options.Config); err != nil {
			return err
		}
		options.CacheDir = "" // a cache would hide that prices cannot be fetched
		d, err := azure.Diagnose(cmd.Context(), options)
		if err != nil {
			return fmt.Errorf("%w\nCheck that `kubectl get nodes` works in this context", err)
		}
		d.Findings = append(d.Findings, checkCRDs(cmd.Context(), options.Client))
		if !*showSettings {
			d.Settings = nil
		}
		if err := out.print(cmd.OutOrStdout(), d, func(t *table) { printDiagnosis(t, d) }); err != nil {
			return err
		}
		if failed := slices.DeleteFunc(d.Findings, func(f azure.Finding) bool { return f.Status != azure.Failed }); len(failed) > 0 {
			return fmt.Errorf("cannot lead this cluster: %d of the checks failed", len(failed))
		}
		return nil
	}
	return cmd
}

// checkCRDs lists each kind, which takes no right to read CRDs.
func checkCRDs(ctx context.Context, c client.Reader) azure.Finding {
	kinds := map[string]client.ObjectList{"nodepools": &karpv1.NodePoolList{}, "nodeclaims": &karpv1.NodeClaimList{},
		"aksnodeclasses": &aks.AKSNodeClassList{}, "proposals": &apis.ProposalList{}, "supervisions": &apis.SupervisionList{}}
	var missing []string
	for _, name := range slices.Sorted(maps.Keys(kinds)) {
		if err := c.List(ctx, kinds[name], client.Limit(1)); apierrors.IsNotFound(err) {
			missing = append(missing, name)
		} else if err != nil {
			return azure.Finding{Check: "CRDs", Status: azure.Failed, Detail: fmt.Sprintf("cannot list %s: %v", name, err), Fix: "kubectl auth can-i list " + name}
		}
	}
	if len(missing) > 0 {
		return azure.Finding{Check: "CRDs", Status: azure.Failed, Detail: "the cluster lacks " + strings.Join(missing, ", "), Fix: "joiner install"}
	}
	return azure.Finding{Check: "CRDs", Status: azure.Passed, Detail: "all that leading needs are installed"}
}

func printDiagnosis(t *table, d azure.Diagnosis) {
	t.row("STATUS", "CHECK", "DETAIL")
	for _, f := range d.Findings {
		status := string(f.Status)
		if f.Status != azure.Passed {
			status = strings.ToUpper(status)
		}
		// The credential chain gives one line for each way of signing in.
		for i, line := range strings.Split(strings.TrimSpace(f.Detail), "\n") {
			if i == 0 {
				t.row(status, f.Check, line)
			} else {
				t.row("", "", strings.TrimSpace(line))
			}
		}
		if f.Fix != "" {
			t.row("", "", "fix: "+f.Fix)
		}
	}
	if len(d.Settings) > 0 {
		t.line("")
		t.row("SETTING", "VALUE")
	}
	for _, name := range slices.Sorted(maps.Keys(d.Settings)) {
		t.row(name, d.Settings[name])
	}
}

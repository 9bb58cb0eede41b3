package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"time"

	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/migrate"
	"github.com/joiner-aks/joiner/engine/view"
	"github.com/joiner-aks/joiner/engine/words"
)

// migrateStep is one line of `joiner migrate -o json`.
type migrateStep struct {
	At time.Time `json:"at"`
	// Event is plan, progress, and at last done or incomplete.
	Event     string     `json:"event"`
	AgentPool string     `json:"agentPool"`
	Message   string     `json:"message,omitempty"`
	Proposal  string     `json:"proposal,omitempty"`
	Phase     apis.Phase `json:"phase,omitempty"`
	// NodesDone of NodesTotal are this proposal's.
	NodesDone  int             `json:"nodesDone"`
	NodesTotal int             `json:"nodesTotal"`
	Nodes      *migrate.Survey `json:"nodes,omitempty"`
	Cost       *migrateCost    `json:"cost,omitempty"`
	Change     *view.Change    `json:"change,omitempty"`
	Warnings   []string        `json:"warnings,omitempty"`
	Commands   []string        `json:"commands,omitempty"`
}

// migrateCost sets the old nodes against the new. Unpriced counts the old ones whose price is unknown.
type migrateCost struct {
	BeforePerHour apis.Price `json:"beforePerHour"`
	AfterPerHour  apis.Price `json:"afterPerHour"`
	Unpriced      int        `json:"unpriced,omitempty"`
}

func costOf(old []view.Leaving, after apis.Price) *migrateCost {
	c := &migrateCost{AfterPerHour: after}
	for _, n := range old {
		if c.BeforePerHour = (c.BeforePerHour + n.PricePerHour).Round(); n.PricePerHour == 0 {
			c.Unpriced++
		}
	}
	return c
}

func (c *migrateCost) String() string {
	before := c.BeforePerHour.String()
	if c.Unpriced > 0 {
		before += " and " + words.Count(c.Unpriced, "node") + " of unknown price"
	}
	return fmt.Sprintf("Cost before: %s. After, once the old VMs are deleted: %s.", before, c.AfterPerHour)
}

func (m *migration) emit(step migrateStep, p *view.Proposal, forPeople func(*table)) error {
	if step.At, step.AgentPool = time.Now().UTC().Truncate(time.Second), m.agentPool; p != nil {
		step.Proposal, step.Phase, step.NodesDone, step.NodesTotal = p.ID, p.Status.Phase, len(p.Status.Removed), len(p.Remove)
	}
	w := m.cmd.OutOrStdout()
	switch m.out.format {
	case "json":
		return json.NewEncoder(w).Encode(step)
	case "yaml":
		fmt.Fprintln(w, "---")
	}
	return m.out.print(w, step, forPeople)
}

// progress ignores a failure to print, which is no reason to abandon a drain.
func (m *migration) progress(p *view.Proposal, message string) {
	_ = m.emit(migrateStep{Event: "progress", Message: message}, p, func(t *table) { t.line("%s", message) })
}

func (m *migration) showPlan(g *migrate.Group, survey migrate.Survey, warnings []string) error {
	step := migrateStep{Event: "plan", Nodes: &survey, NodesTotal: len(survey.Moving), Change: m.Shown, Warnings: warnings}
	if m.Shown != nil {
		step.Message, step.Cost = m.Shown.Summary, costOf(m.Shown.Remove, m.Shown.PricePerHour)
	}
	return m.emit(step, nil, func(t *table) {
		t.line("Agent pool %s: %d to drain, %d drained already, %d staying", g.Name, len(survey.Moving), len(survey.Drained), len(survey.Staying))
		if m.Shown != nil {
			printChange(t, m.Shown, false)
			t.line("%s", step.Cost)
			t.line("%s", pricesLine(m.View().Banner))
		}
		printStaying(t, survey)
		for _, warning := range warnings {
			t.line("Warning: %s", warning)
		}
		if m.dryRun {
			t.line("Dry run: nothing was written.")
		}
	})
}

func printStaying(t *table, survey migrate.Survey) {
	for _, s := range survey.Staying {
		t.line("%s stays: %s", s.Node, s.Reason)
	}
}

func (m *migration) showResult(g *migrate.Group, survey migrate.Survey, p *view.Proposal, failure error) error {
	step := migrateStep{Event: "done", Message: "nothing is left to move", Nodes: &survey, Commands: g.Shrink(survey.Drained)}
	if p != nil {
		if step.Message = progressLine(p); p.Status.Phase == apis.Done {
			step.Cost = costOf(p.Remove, p.Status.SpentPerHour)
		}
	}
	said := step.Message
	if failure != nil {
		step.Event, step.Message = "incomplete", failure.Error()
	}
	return m.emit(step, p, func(t *table) {
		if p != nil {
			t.line("%s", said)
			printStaying(t, survey)
		}
		if step.Cost != nil {
			t.line("%s", step.Cost)
		}
		if len(step.Commands) > 0 {
			t.line("Drained and cordoned: %s. To delete the VMs:", words.Count(len(survey.Drained), "node"))
		}
		for _, command := range step.Commands {
			t.line("  %s", command)
		}
	})
}

func (m *migration) showPool(g *migrate.Group) error {
	pool, err := g.NodePool(m.class)
	if err != nil {
		return err
	}
	warn(m.cmd, g.Warnings())
	type named struct {
		Name string `json:"name"`
	}
	manifest := struct {
		APIVersion string              `json:"apiVersion"`
		Kind       string              `json:"kind"`
		Metadata   named               `json:"metadata"`
		Spec       karpv1.NodePoolSpec `json:"spec"`
	}{pool.APIVersion, pool.Kind, named{pool.Name}, pool.Spec}
	return (&output{format: cmp.Or(m.out.format, "yaml")}).print(m.cmd.OutOrStdout(), &manifest, nil)
}

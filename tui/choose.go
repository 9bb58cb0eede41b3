package tui

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	tea "github.com/charmbracelet/bubbletea"

	"github.com/joiner-aks/joiner/engine/view"
)

func cannotChoose(m *model) string {
	found, why := m.proposals(approvable)
	return cmp.Or(cannotAct(m), why, unless(len(found) == 1 && len(found[0].Launch) > 0, "Select one proposal that launches a node."))
}

// offeringFields choose a size, from suggestions or by name, and a capacity type.
func (m *model) offeringFields(pin view.Pin, suggestions []string) (size, capacityType *field) {
	const planner = "planner's choice"
	capacityType = &field{label: "Type", value: pin.CapacityType, blank: planner, choices: []string{"", "on-demand", "spot"}}
	size = &field{label: "Size", value: pin.InstanceType, blank: planner, typed: true}
	if len(suggestions) > 0 {
		size.choices = append([]string{""}, suggestions...)
	}
	size.note = func(name string) line {
		s := m.findSize(name)
		if s == nil {
			return nil
		}
		cost := s.OnDemand
		if capacityType.value == "spot" {
			cost = s.Spot
		}
		return dotted(textf(dim, "%d CPU, %sGi", s.VCPUs, decimal(s.MemoryGiB)), spaced(price(cost), text(dim, cmp.Or(capacityType.value, "on-demand"))))
	}
	return size, capacityType
}

// findSize forgives case and a missing Standard_.
func (m *model) findSize(name string) *view.Size {
	name = strings.TrimSpace(name)
	for i := range m.view.Sizes {
		if s := &m.view.Sizes[i]; strings.EqualFold(s.Name, name) || strings.EqualFold(shortSize(s.Name), name) {
			return s
		}
	}
	return nil
}

func (m *model) pin(size, capacityType *field) (view.Pin, error) {
	pin := view.Pin{CapacityType: capacityType.value}
	if s := m.findSize(size.value); s != nil {
		pin.InstanceType = s.Name
	} else if size.value != "" {
		return pin, fmt.Errorf("the catalogue has no size %s", size.value)
	}
	return pin, nil
}

func (m *model) choose() tea.Cmd {
	found, _ := m.proposals(approvable)
	p := found[0]
	// The ranking ends with sizes that were ruled out, which are no use here.
	const suggested = 6
	launch := p.Launch[0]
	launch.Funnel, launch.Ranked = nil, launch.Ranked[:min(len(launch.Ranked), suggested)]
	var ranked []string
	for _, c := range launch.Ranked {
		if !slices.Contains(ranked, c.InstanceType) {
			ranked = append(ranked, c.InstanceType)
		}
	}
	size, capacityType := m.offeringFields(*cmp.Or(p.Pin, &view.Pin{}), ranked)
	return m.act(&dialog{title: "Choose the size for " + p.ID, verb: "replan", fields: []*field{size, capacityType},
		body: func(width int) []line {
			return slices.Concat(prose("Then", plain, "joiner plans again and shows the new price; you still approve it", width),
				rivals(&launch, width), []line{priceNote(&m.view.Banner)})
		},
		intents: func() ([]view.Intent, error) {
			pin, err := m.pin(size, capacityType)
			return []view.Intent{view.Choose{ID: p.ID, Pin: pin}}, err
		}})
}

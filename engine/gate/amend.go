package gate

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/view"
)

// InputError is a fault in what an operator asked for.
type InputError string

func (e InputError) Error() string { return string(e) }

// Invalid returns an InputError.
func Invalid(format string, args ...any) error { return InputError(fmt.Sprintf(format, args...)) }

// CheckKind refuses a word that is no kind of a scope.
func CheckKind(kind apis.Kind) error {
	if kind == "" || kind == apis.Disruption || slices.Contains(apis.Kinds, kind) {
		return nil
	}
	return Invalid("unknown kind %q: use scale-up, empty, consolidation, drift, expiry, repair, or disruption for the last five", kind)
}

// CheckPreset refuses a word that is no preset.
func CheckPreset(preset string) error {
	if !slices.Contains([]apis.Preset{apis.Guarded, apis.Supervised, apis.Automatic}, apis.Preset(preset)) {
		return Invalid("unknown preset %q: use guarded, supervised or auto", preset)
	}
	return nil
}

// Check refuses an intent that no Supervision would take.
func Check(intent view.Intent) error { return amend(&apis.SupervisionSpec{}, intent, &apis.LogEntry{}) }

// amend applies an intent to spec, and says in entry what it did.
func amend(spec *apis.SupervisionSpec, intent view.Intent, entry *apis.LogEntry) error {
	switch in := intent.(type) {
	case view.Suspend:
		return suspend(spec, in, entry)
	case view.Resume:
		return resume(spec, in, entry)
	case view.SetPreset:
		spec.Preset, spec.Modes, spec.Rules, entry.Action = apis.Preset(in.Preset), nil, nil, "set the preset to "+in.Preset
		return CheckPreset(in.Preset)
	case view.SetMode:
		return setMode(spec, in, entry)
	case view.Configure:
		return configure(spec, in, entry)
	}
	return fmt.Errorf("%T does not change the supervision", intent)
}

func isPrice(p apis.Price) bool { return p >= 0 && !math.IsInf(float64(p), 0) }

func setMode(spec *apis.SupervisionSpec, in view.SetMode, entry *apis.LogEntry) error {
	if mode := apis.Mode(in.Mode); mode != apis.Auto && mode != apis.Ask {
		return Invalid("unknown mode %q: use auto or ask; to stop a kind, pause it", in.Mode)
	}
	if !isPrice(in.UnderPerHour) || in.After < 0 {
		return Invalid("a rule's price and wait must be numbers of 0 or more")
	}
	replaced := func(s apis.Scope) bool { return s.Pool == in.Scope.Pool && within(s, in.Scope) }
	spec.Modes = append(slices.DeleteFunc(spec.Modes, func(m apis.ModeSetting) bool { return replaced(m.Scope) }),
		apis.ModeSetting{Scope: in.Scope, Mode: apis.Mode(in.Mode)})
	spec.Rules = slices.DeleteFunc(spec.Rules, func(r apis.Rule) bool { return replaced(r.Scope) })
	entry.Action = fmt.Sprintf("set %s to %s", DescribeScope(in.Scope), in.Mode)
	if in.UnderPerHour > 0 || in.After > 0 {
		rule := apis.Rule{Scope: in.Scope, UnderPerHour: in.UnderPerHour, After: metav1.Duration{Duration: in.After}}
		spec.Rules, entry.Action = append(spec.Rules, rule), entry.Action+", but allowed "+DescribeRule(rule)
	}
	return CheckKind(in.Scope.Kind)
}

func suspend(spec *apis.SupervisionSpec, in view.Suspend, entry *apis.LogEntry) error {
	if in.For < 0 {
		return Invalid("a pause cannot last %s", in.For)
	}
	pause := apis.Pause{Scope: in.Scope, By: entry.By, At: entry.At, Reason: in.Reason}
	entry.Action, entry.Reason = "paused "+DescribeScope(in.Scope), in.Reason
	if in.For > 0 {
		pause.Until = &metav1.Time{Time: entry.At.Add(in.For)}
		entry.Action += " until " + Clock(pause.Until.Time)
	}
	// Another operator's pause of the same scope stays, so a short pause never cuts a long one short.
	spec.Pauses = append(slices.DeleteFunc(spec.Pauses, func(p apis.Pause) bool { return p.Scope == in.Scope && p.By == entry.By }), pause)
	return CheckKind(in.Scope.Kind)
}

func resume(spec *apis.SupervisionSpec, in view.Resume, entry *apis.LogEntry) error {
	if err := CheckKind(in.Scope.Kind); err != nil {
		return err
	}
	entry.Action, entry.Reason = "resumed "+DescribeScope(in.Scope), in.Reason
	before := len(spec.Pauses)
	if before == 0 {
		entry.Action += ", though nothing was paused"
		return nil
	}
	spec.Pauses = slices.DeleteFunc(spec.Pauses, func(p apis.Pause) bool { return within(p.Scope, in.Scope) })
	lifted := len(spec.Pauses) < before
	for _, p := range spec.Pauses {
		if overlaps(p, in.Scope) && !lifted {
			return fmt.Errorf("%s, which is wider than %s: resume that, then pause what should stay paused", DescribePause(p), DescribeScope(in.Scope))
		} else if overlaps(p, in.Scope) {
			entry.Action += ", but " + DescribeScope(p.Scope) + " stays paused"
		}
	}
	if !lifted {
		return Invalid("no pause concerns %s, but %s", DescribeScope(in.Scope), DescribePause(spec.Pauses[0]))
	}
	return nil
}

// overlaps reports whether a pause stops anything in a scope.
func overlaps(p apis.Pause, s apis.Scope) bool {
	pool := cmp.Or(s.Pool, p.Pool)
	return slices.ContainsFunc(apis.Kinds, func(kind apis.Kind) bool { return applies(s, kind, pool) && stops(p, kind, pool) })
}

func configure(spec *apis.SupervisionSpec, in view.Configure, entry *apis.LogEntry) error {
	var changes []string
	if v := in.CeilingPerHour; v != nil {
		if !isPrice(*v) {
			return Invalid("the ceiling must be a price of 0 or more; 0 removes it")
		}
		ceiling := "none"
		if *v > 0 {
			ceiling = v.String()
		}
		spec.CeilingPerHour, changes = *v, append(changes, "the ceiling to "+ceiling)
	}
	if v := in.MinSavingPercent; v != nil {
		if *v < 0 || *v > 100 {
			return Invalid("the minimum saving must be from 0 to 100 percent")
		}
		spec.MinSavingPercent, changes = v, append(changes, fmt.Sprintf("the minimum saving to %d%%", *v))
	}
	if v := in.SurgeFirst; v != nil {
		spec.SurgeFirst, changes = *v, append(changes, fmt.Sprintf("surge-first to %t", *v))
	}
	if v := in.IgnorePreferences; v != nil {
		spec.IgnorePreferences, changes = *v, append(changes, fmt.Sprintf("ignore-preferences to %t", *v))
	}
	entry.Action = "set " + strings.Join(changes, ", ")
	return nil
}

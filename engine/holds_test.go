package engine_test

import (
	"testing"
	"time"

	"github.com/joiner-aks/joiner/engine"
	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/view"
)

func TestResumingOneScopeLeavesAskModeInForce(t *testing.T) {
	besideKarpenter(t, func(b *beside) {
		b.addPool("gpu")
		scope := apis.Scope{Kind: apis.Drift, Pool: "gpu"}
		run := b.start(engine.Headless)
		run.do(askForAll)
		run.do(view.Suspend{Scope: scope})
		run.quit()
		command := b.start(engine.Command)
		command.do(view.Resume{Scope: scope})
		if time.Sleep(time.Second); len(command.View().Banner.Holds) != 2 {
			b.Errorf("both pools must stay held: %v", command.View().Banner.Holds)
		}
	})
}

func TestAskModeHoldsWhileACommandHasTheLease(t *testing.T) {
	besideKarpenter(t, func(b *beside) {
		command := b.start(engine.Command)
		command.do(askForAll)
		command.Attend()
		time.Sleep(10 * time.Second)
		run := b.start(engine.Headless)
		if time.Sleep(time.Minute); len(run.View().Banner.Holds) == 0 {
			b.Error("Karpenter acts unasked")
		}
	})
}

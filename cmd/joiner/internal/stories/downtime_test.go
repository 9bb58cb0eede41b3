package stories

import (
	"testing"
	"time"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/view"
)

func TestAnHourWithoutALeaderFailsNoReplacement(t *testing.T) {
	story(t, apis.Automatic, func(w *world) {
		w.running("web", "1", 1)
		w.newImage()
		w.until("a replacement is launching", func(v *view.View) bool { return len(claims(v)) == 2 })
		w.stop()
		time.Sleep(time.Hour)
		w.start()
		w.happened("done", apis.Drift)
	})
}

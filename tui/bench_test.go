package tui

import (
	"context"
	"io"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	tea "github.com/charmbracelet/bubbletea"
	"github.com/muesli/termenv"

	"github.com/joiner-aks/joiner/engine/view"
)

// churn replaces some pods, and the rows of their nodes, as the engine does.
func churn(v *view.View, random *rand.Rand, pods int) {
	for range pods {
		i := 6 + random.IntN(len(v.Nodes)-6)
		n := *v.Nodes[i]
		n.Pods = slices.Clone(n.Pods)
		k := random.IntN(len(n.Pods))
		n.Pods[k] = pod(n.Pods[k].Shape, random.IntN(1<<30), n.Name)
		v.Nodes[i] = &n
	}
}

// timed tells when the frame that follows a key is finished.
type timed struct {
	*model
	pressed  bool
	finished chan struct{}
}

func (t *timed) Update(msg tea.Msg) (tea.Model, tea.Cmd) {
	_, t.pressed = msg.(tea.KeyMsg)
	_, cmd := t.model.Update(msg)
	return t, cmd
}

func (t *timed) View() string {
	frame := t.model.View()
	if t.pressed {
		t.pressed = false
		t.finished <- struct{}{}
	}
	return frame
}

// BenchmarkKeyToFrame presses keys in the running program at 200x50, on 5,000 nodes and 150,000
// pods of which 500 change each second. It times each from Send to the finished frame, so queueing
// behind updates and the cost of sorting in the background count. Use -benchtime 500x.
func BenchmarkKeyToFrame(b *testing.B) {
	keys := strings.Fields("j j ctrl+f G k g N j A C j space esc / s e r v i c e - 1 enter j enter j esc ctrl+z ctrl+z p esc")
	cluster := largeCluster(5000, 150_000)
	for i, tab := range newTabs() {
		b.Run(tab.name, func(b *testing.B) {
			ctx, cancel := context.WithCancel(b.Context())
			e := newEngine(cluster)
			m := &timed{model: newModel(ctx, e, Options{Width: 200, Height: 50, Theme: Dark}, termenv.ANSI256), finished: make(chan struct{}, 1)}
			program := tea.NewProgram(m, tea.WithInput(nil), tea.WithOutput(io.Discard), tea.WithoutSignalHandler())
			var wg sync.WaitGroup
			wg.Go(func() {
				if _, err := program.Run(); err != nil {
					b.Error(err)
				}
			})
			wg.Go(func() {
				random := rand.New(rand.NewPCG(1, 2))
				for tick := time.Tick(100 * time.Millisecond); ctx.Err() == nil; <-tick {
					v := *e.View()
					v.Nodes = slices.Clone(v.Nodes)
					churn(&v, random, 50)
					e.publish(&v)
				}
			})
			script := slices.Concat([]string{"1234567890"[i : i+1]}, keys, []string{"/", "esc"})
			var took []time.Duration
			for b.Loop() {
				start := time.Now()
				program.Send(keyMsg(script[len(took)%len(script)]))
				<-m.finished
				took = append(took, time.Since(start))
				time.Sleep(10 * time.Millisecond)
			}
			program.Quit()
			cancel()
			wg.Wait()
			slices.Sort(took)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(took[len(took)/2].Seconds()*1000, "p50-ms")
			b.ReportMetric(took[len(took)*99/100].Seconds()*1000, "p99-ms")
		})
	}
}

// BenchmarkArrangePods is the work that a key leaves to the background: the wait for sorted or filtered rows.
func BenchmarkArrangePods(b *testing.B) {
	v, t := largeCluster(5000, 150_000), podTable()
	for name, source := range map[string]string{"sort": "", "literal": "service-13", "pattern": "service-13.*f$", "labels": "-l app=service-13"} {
		f, err := parseFilter(source)
		if err != nil {
			b.Fatal(err)
		}
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				t.arrange(v, query{filter: f, order: 1})
			}
		})
	}
}

func TestMemoryStaysFlatOverAnHourOfChurn(t *testing.T) {
	story(t, func(c *console) {
		random := rand.New(rand.NewPCG(1, 2))
		heapAfter := func(minutes int) uint64 {
			for i := range minutes * 6 {
				time.Sleep(10 * time.Second)
				c.change(func(v *view.View) { churn(v, random, 500) })
				c.keys("1234567890"[i%10:i%10+1] + " j enter")
			}
			runtime.GC()
			var stats runtime.MemStats
			runtime.ReadMemStats(&stats)
			return stats.HeapAlloc
		}
		early, late := heapAfter(10), heapAfter(50)
		if runtime.KeepAlive(c); late > early+early/10 {
			t.Errorf("the heap grew from %d to %d bytes", early, late)
		}
	}, func(v *view.View) { *v = *largeCluster(100, 3000) })
}

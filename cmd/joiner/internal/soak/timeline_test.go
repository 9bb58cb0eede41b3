package soak

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"sync"
	"time"
)

// timeline is what happened, as the script, the engines and the auditor tell it.
type timeline struct {
	mu    sync.Mutex
	lines []line
	// firstBreach counts the lines up to the first breach.
	firstBreach int
}

type line struct {
	at        time.Time
	who, text string
	repeats   int
}

func (l line) String() string {
	return fmt.Sprintf("%s %-9s %.300s", l.at.UTC().Format("Mon 15:04:05.00"), l.who, l.text)
}

const excerptLines = 50

// live prints each line at once, which also shows where a seed that never ends is stuck.
var live = os.Getenv("SEED") != ""

func (tl *timeline) note(who, format string, args ...any) {
	next := line{at: time.Now(), who: who, text: fmt.Sprintf(format, args...)}
	tl.mu.Lock()
	defer tl.mu.Unlock()
	for i := max(0, len(tl.lines)-5); i < len(tl.lines); i++ {
		if l := &tl.lines[i]; l.who == who && l.text == next.text {
			l.repeats++
			return
		}
	}
	if live {
		fmt.Println(next)
	}
	if tl.lines = append(tl.lines, next); who == "BREACH" {
		tl.firstBreach = cmp.Or(tl.firstBreach, len(tl.lines))
	}
}

// excerpt returns the lines before the first breach, or before the end.
func (tl *timeline) excerpt() string {
	tl.mu.Lock()
	defer tl.mu.Unlock()
	end := cmp.Or(tl.firstBreach, len(tl.lines))
	var out strings.Builder
	for _, l := range tl.lines[max(0, end-excerptLines):end] {
		out.WriteString(l.String())
		if l.repeats > 0 {
			fmt.Fprintf(&out, " (and %d more times)", l.repeats)
		}
		out.WriteByte('\n')
	}
	return out.String()
}

// narrator puts an engine's log on the timeline.
type narrator struct {
	*timeline
	who string
}

func (n narrator) Enabled(_ context.Context, level slog.Level) bool { return level >= slog.LevelInfo }
func (n narrator) WithAttrs([]slog.Attr) slog.Handler               { return n }
func (n narrator) WithGroup(string) slog.Handler                    { return n }

func (n narrator) Handle(_ context.Context, r slog.Record) error {
	words := []string{r.Message}
	for attr := range r.Attrs {
		words = append(words, attr.Value.String())
	}
	n.note(n.who, "%s", strings.Join(words, " | "))
	return nil
}

package sim

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"sort"
	"strconv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/streaming"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// historyLimit is how many changes of one kind are kept before the older half is dropped.
const historyLimit = 4096

// change is one write. In a removal, before carries the removal's resource version.
type change struct {
	revision      uint64
	before, after client.Object
}

// history is the log that every watch of a kind reads at its own pace, so a
// slow watcher costs writers nothing.
type history struct {
	changes   []change
	limit     int
	forgotten uint64 // the newest revision that is no longer in changes
	grown     chan struct{}
	ended     bool
}

func (h *history) record(ch change) {
	if len(h.changes) >= h.limit {
		h.forget(h.limit / 2)
	}
	h.changes = append(h.changes, ch)
	h.wake()
}

func (h *history) forget(oldest int) {
	if oldest > 0 {
		h.forgotten = h.changes[oldest-1].revision
		h.changes = slices.Clone(h.changes[oldest:])
	}
}

func (h *history) end() {
	h.ended = true
	h.wake()
}

func (h *history) wake() {
	if h.grown != nil {
		close(h.grown)
		h.grown = nil
	}
}

// changesSince returns what followed revision or, if nothing has, a channel that closes when something does.
func (c *Cluster) changesSince(k *kind, revision uint64) ([]change, <-chan struct{}, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	h := &k.history
	if revision < h.forgotten {
		return nil, nil, apierrors.NewResourceExpired(fmt.Sprintf("too old resource version: %d (%d)", revision, h.forgotten))
	}
	if i := sort.Search(len(h.changes), func(i int) bool { return h.changes[i].revision > revision }); i < len(h.changes) {
		return h.changes[i:], nil, nil
	}
	if h.ended {
		return nil, nil, io.EOF
	}
	if h.grown == nil {
		h.grown = make(chan struct{})
	}
	return nil, h.grown, nil
}

// watcher is the body of a watch response. It encodes events as the client reads.
type watcher struct {
	cluster *Cluster
	kind    *kind
	filter  filter
	format  format

	revision uint64
	queued   []watch.Event
	ended    bool
	encoded  bytes.Buffer
	frames   streaming.Encoder

	closed  <-chan struct{}
	cancel  context.CancelFunc
	broken  <-chan struct{}
	timeout <-chan time.Time
}

func (c *Cluster) watch(r *call) (*http.Response, error) {
	f, err := r.filter()
	if err != nil {
		return nil, err
	}
	w := &watcher{cluster: c, kind: r.kind, filter: f, format: formatFor(r), broken: c.faults.nextBreak()}
	stream := w.format.StreamSerializer
	w.frames = streaming.NewEncoder(stream.NewFrameWriter(&w.encoded), stream.Serializer)
	if from := r.query.Get("resourceVersion"); from != "" {
		if w.revision, err = strconv.ParseUint(from, 10, 64); err != nil {
			return nil, badRequest(err)
		}
	}
	if streamed := r.query.Get("sendInitialEvents") == "true"; streamed || w.revision == 0 {
		w.queueCurrent(streamed)
	}
	if seconds, _ := strconv.Atoi(r.query.Get("timeoutSeconds")); seconds > 0 {
		w.timeout = time.After(time.Duration(seconds) * time.Second)
	}
	ctx, cancel := context.WithCancel(r.http.Context())
	w.closed, w.cancel = ctx.Done(), cancel
	return response(http.StatusOK, w.format.MediaType+";stream=watch", w), nil
}

func (w *watcher) queueCurrent(withBookmark bool) {
	current := w.cluster.snapshot(w.kind, w.filter)
	w.revision = current.revision
	for _, obj := range current.objects {
		w.queued = append(w.queued, watch.Event{Type: watch.Added, Object: obj})
	}
	if withBookmark {
		mark := w.kind.empty()
		mark.SetResourceVersion(strconv.FormatUint(w.revision, 10))
		mark.SetAnnotations(map[string]string{metav1.InitialEventsAnnotationKey: "true"})
		w.queued = append(w.queued, watch.Event{Type: watch.Bookmark, Object: mark})
	}
}

func (w *watcher) Close() error {
	w.cancel()
	return nil
}

func (w *watcher) Read(p []byte) (int, error) {
	if w.encoded.Len() == 0 {
		for len(w.queued) == 0 {
			if err := w.await(); err != nil {
				return 0, err
			}
		}
		event := w.queued[0]
		w.queued = w.queued[1:]
		raw, err := runtime.Encode(w.format.Serializer, w.format.shown(event.Object))
		if err != nil {
			return 0, err
		}
		if err := w.frames.Encode(&metav1.WatchEvent{Type: string(event.Type), Object: runtime.RawExtension{Raw: raw}}); err != nil {
			return 0, err
		}
	}
	return w.encoded.Read(p)
}

// await queues the changes that the watcher has not seen, or waits for one.
func (w *watcher) await() error {
	w.queued = nil
	select {
	case <-w.broken:
		return io.ErrUnexpectedEOF
	case <-w.closed:
		return io.EOF
	default:
	}
	if w.ended {
		return io.EOF
	}
	changes, grown, err := w.cluster.changesSince(w.kind, w.revision)
	if apierrors.IsResourceExpired(err) {
		status := err.(apierrors.APIStatus).Status()
		status.TypeMeta = statusType
		w.queued, w.ended = []watch.Event{{Type: watch.Error, Object: &status}}, true
		return nil
	} else if err != nil {
		return err
	}
	for _, ch := range changes {
		w.queue(ch)
	}
	if grown != nil {
		select {
		case <-grown:
		case <-w.broken:
		case <-w.closed:
		case <-w.timeout:
			w.ended = true
		}
	}
	return nil
}

func (w *watcher) queue(ch change) {
	w.revision = ch.revision
	switch was, is := w.filter.matches(ch.before), w.filter.matches(ch.after); {
	case was && is:
		w.queued = append(w.queued, watch.Event{Type: watch.Modified, Object: ch.after})
	case is:
		w.queued = append(w.queued, watch.Event{Type: watch.Added, Object: ch.after})
	case was:
		last := shallowCopy(ch.before)
		last.SetResourceVersion(strconv.FormatUint(ch.revision, 10))
		w.queued = append(w.queued, watch.Event{Type: watch.Deleted, Object: last})
	}
}

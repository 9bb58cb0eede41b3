// Package events writes Kubernetes Events without ever holding up the caller. An Event is a
// courtesy: one that cannot be written is dropped, so nothing may depend on it.
package events

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/client-go/util/flowcontrol"
	"k8s.io/utils/lru"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	// Source is the component that the Events name.
	Source = "joiner"
	// quiet is how long a repeat is suppressed, as in Karpenter.
	quiet = 2 * time.Minute
	// Events get a tenth of the client's rate, so that they never slow a launch.
	perSecond, burst = 20, 50
	// backlog is about a minute of writing: anything older is no longer news.
	backlog    = 1024
	remembered = 8192
	// longest is the API server's limit on a message, in bytes.
	longest = 1024
)

// Recorder queues Events for Run to write. It is safe for concurrent use. A nil Recorder discards.
type Recorder struct {
	client client.Client
	// Warnings queue apart, so that a flood of normal Events cannot crowd them out.
	normal, warnings chan occurrence

	mu   sync.Mutex
	seen *lru.Cache // of subject to occurrence
}

// subject is what makes two Events repeats of each other.
type subject struct {
	ref                        corev1.ObjectReference
	eventType, reason, message string
}

type occurrence struct {
	subject
	name        string
	count       int32
	first, last time.Time
}

// New returns a Recorder that writes through c once Run is called.
func New(c client.Client) *Recorder {
	return &Recorder{client: c, seen: lru.New(remembered),
		normal: make(chan occurrence, backlog), warnings: make(chan occurrence, backlog)}
}

// Normal records that something happened to ref.
func (r *Recorder) Normal(ref corev1.ObjectReference, reason, message string) {
	if r != nil {
		r.record(r.normal, subject{ref, corev1.EventTypeNormal, reason, message})
	}
}

// Warning records that something went wrong with ref.
func (r *Recorder) Warning(ref corev1.ObjectReference, reason, message string) {
	if r != nil {
		r.record(r.warnings, subject{ref, corev1.EventTypeWarning, reason, message})
	}
}

func (r *Recorder) record(queue chan<- occurrence, s subject) {
	s.message = clip(s.message, longest)
	now := time.Now()
	r.mu.Lock()
	defer r.mu.Unlock()
	var o occurrence
	if earlier, ok := r.seen.Get(s); !ok {
		const room = 200 // of a name's 253 bytes
		o = occurrence{subject: s, first: now, name: strings.TrimRight(clip(s.ref.Name, room), ".-") + "." + rand.String(16)}
	} else if o = earlier.(occurrence); now.Sub(o.last) < quiet {
		return
	}
	o.count, o.last = o.count+1, now
	select {
	case queue <- o:
		r.seen.Add(s, o)
	default:
	}
}

func clip(text string, bytes int) string {
	return strings.ToValidUTF8(text[:min(len(text), bytes)], "")
}

// Run writes Events until ctx ends.
func (r *Recorder) Run(ctx context.Context) {
	if r == nil {
		return
	}
	limit := flowcontrol.NewTokenBucketRateLimiter(perSecond, burst)
	for limit.Wait(ctx) == nil {
		var o occurrence
		select {
		case o = <-r.warnings:
		default:
			select {
			case o = <-r.warnings:
			case o = <-r.normal:
			case <-ctx.Done():
				return
			}
		}
		r.write(ctx, o)
	}
}

// write counts a repeat on the Event of its first occurrence, while that still exists.
func (r *Recorder) write(ctx context.Context, o occurrence) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	event := &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Name: o.name, Namespace: cmp.Or(o.ref.Namespace, metav1.NamespaceDefault)},
		InvolvedObject: o.ref, Type: o.eventType, Reason: o.reason, Message: o.message,
		Source: corev1.EventSource{Component: Source}, ReportingController: Source,
		Count: o.count, FirstTimestamp: metav1.NewTime(o.first), LastTimestamp: metav1.NewTime(o.last),
	}
	if o.count > 1 {
		patch := fmt.Appendf(nil, `{"count":%d,"lastTimestamp":%q}`, o.count, o.last.UTC().Format(time.RFC3339))
		if err := r.client.Patch(ctx, event.DeepCopy(), client.RawPatch(types.MergePatchType, patch)); !apierrors.IsNotFound(err) {
			return
		}
	}
	_ = r.client.Create(ctx, event) // see the package comment
}

package engine

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/joiner-aks/joiner/engine/apis"
	"github.com/joiner-aks/joiner/engine/install"
	"github.com/joiner-aks/joiner/engine/view"
)

// ErrNotInstalled answers an intent that needs joiner's CRDs.
var ErrNotInstalled = errors.New("joiner's CRDs are not installed in this cluster; run `joiner install`")

// Do carries out an intent.
func (e *Engine) Do(ctx context.Context, intent view.Intent) (string, error) {
	message, _, err := e.Submit(ctx, intent)
	return message, err
}

// Submit is Do that also returns the ID of the proposal that the intent made or answered, if any.
func (e *Engine) Submit(ctx context.Context, intent view.Intent) (message, id string, err error) {
	if e.cfg.ReadOnly {
		return "", "", ErrReadOnly
	}
	switch in := intent.(type) {
	case view.Inflate:
		message, err = e.inflate(ctx, in.Replicas)
	case view.Install:
		_, err = install.Apply(ctx, e.watcher, install.Objects(install.Options{}), false)
		e.watcher.Recheck()
		message = "installed joiner's CRDs"
	case view.KeepHolds:
		e.keepsHolds.Store(true)
		message = "the holds will stay until `joiner resume`"
	case view.Scene:
		if e.cfg.Stage == nil {
			return "", "", errors.New("scenes are for the demo")
		}
		message, err = e.cfg.Stage(ctx, in)
	default:
		message, id, err = e.supervise(ctx, intent)
	}
	if denied, ok := errors.AsType[*apierrors.StatusError](err); ok && apierrors.IsForbidden(denied) &&
		denied.ErrStatus.Details != nil && denied.ErrStatus.Details.Group == apis.GroupVersion.Group {
		err = fmt.Errorf("%w\nAsk a cluster administrator for the joiner-operator role", err)
	}
	if err != nil {
		return "", "", err
	}
	return message, id, nil
}

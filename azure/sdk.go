package azure

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/arm"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"

	"github.com/joiner-aks/joiner/engine/timing"
)

// slowestPoll stays inside the refill of Azure's buckets for one operation and for one VM.
const slowestPoll = 5 * time.Second

// await waits for the end of an operation. It paces itself by the documented buckets and not by
// Azure's hint of 10 s or more: quick at first, and slower the longer it and the more others run.
func await[T any](ctx context.Context, t *throttle, poller *runtime.Poller[T], err error) error {
	if err != nil {
		return err
	}
	t.polling.Add(1)
	defer t.polling.Add(-1)
	for start := time.Now(); !poller.Done(); {
		crowd := time.Duration(t.polling.Load()) * 25 * time.Millisecond
		if err := timing.Sleep(ctx, min(max(500*time.Millisecond, time.Since(start)/10, crowd), slowestPoll)); err != nil {
			return err
		}
		if err := t.polls.Wait(ctx); err != nil {
			return err
		}
		resp, err := poller.Poll(ctx) //nolint:bodyclose // the pipeline has read and closed it
		if err != nil {
			return err
		}
		// Result would spend one more read on a resource that nobody needs.
		var operation struct{ Status string }
		if runtime.UnmarshalAsJSON(resp, &operation) == nil && operation.Status == stateSucceeded {
			return nil
		}
	}
	_, err = poller.Result(ctx)
	return err
}

// collect reads every page, or fails as a whole.
func collect[P, T any](ctx context.Context, pager *runtime.Pager[P], items func(P) []T) (all []T, err error) {
	for pager.More() {
		page, err := pager.NextPage(ctx)
		if err != nil {
			return nil, err
		}
		all = append(all, items(page)...)
	}
	return all, nil
}

// val reads an optional field of the SDK's models.
func val[T any](p *T) (v T) {
	if p != nil {
		v = *p
	}
	return v
}

func vals[T any](pointers []*T) (values []T) {
	for _, p := range pointers {
		values = append(values, val(p))
	}
	return values
}

// getJSON reads an API that has no client in the SDK modules that joiner uses.
func getJSON(ctx context.Context, pipeline runtime.Pipeline, link string, into any) error {
	req, err := runtime.NewRequest(ctx, http.MethodGet, link)
	if err != nil {
		return err
	}
	resp, err := pipeline.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return runtime.NewResponseError(resp)
	}
	return runtime.UnmarshalAsJSON(resp, into)
}

// parseID reads the ID of a resource of one type.
func parseID(id, resourceType string) (*arm.ResourceID, error) {
	parsed, err := arm.ParseResourceID(id)
	if err != nil || !strings.EqualFold(parsed.ResourceType.String(), resourceType) {
		return nil, fmt.Errorf("%q is not the resource ID of one of %s", id, resourceType)
	}
	return parsed, nil
}

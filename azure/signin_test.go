package azure

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
)

var errSignedOut = errors.New("the federated credential was removed")

// once gives one token of an hour, and then fails.
type once struct{ given bool }

func (o *once) GetToken(context.Context, policy.TokenRequestOptions) (azcore.AccessToken, error) {
	if o.given {
		return azcore.AccessToken{}, errSignedOut
	}
	o.given = true
	return azcore.AccessToken{Token: "s3cret", ExpiresOn: time.Now().Add(time.Hour)}, nil
}

func TestATokenOutlivesAFailedSignInOnlyUntilItExpires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log strings.Builder
		c := &sharedCredential{inner: &once{}, tokens: memo[azcore.AccessToken]{log: slog.New(slog.NewTextHandler(&log, nil))}}
		for i, want := range []error{nil, nil, nil, errSignedOut} {
			if _, err := c.GetToken(t.Context(), policy.TokenRequestOptions{}); !errors.Is(err, want) {
				t.Errorf("after %d minutes: got %v, want %v", 20*i, err, want)
			}
			time.Sleep(20 * time.Minute)
		}
		if strings.Count(log.String(), errSignedOut.Error()) != 1 || strings.Contains(log.String(), "s3cret") {
			t.Errorf("the log must name the failure once, and never the token:\n%s", &log)
		}
	})
}

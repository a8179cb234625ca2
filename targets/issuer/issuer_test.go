package issuer

import (
	"context"
	"errors"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"go.uber.org/goleak"
	"golang.org/x/oauth2"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// endpoint serves i, and returns a client's refresh.
func endpoint(t *testing.T, i *Issuer) func(refresh string) (*oauth2.Token, error) {
	srv := httptest.NewServer(i)
	t.Cleanup(srv.Close)
	config := oauth2.Config{Endpoint: oauth2.Endpoint{TokenURL: srv.URL, AuthStyle: oauth2.AuthStyleInParams}}
	ctx := context.WithValue(t.Context(), oauth2.HTTPClient, srv.Client())
	return func(refresh string) (*oauth2.Token, error) {
		return config.TokenSource(ctx, &oauth2.Token{RefreshToken: refresh}).Token()
	}
}

func grant(t *testing.T, i *Issuer, user int) Grant {
	t.Helper()
	g, err := i.Grant(t.Context(), user)
	if err != nil {
		t.Fatal(err)
	}
	return g
}

func expect(t *testing.T, i *Issuer, token string, user, grant int, refused bool) {
	t.Helper()
	if u, g, r, known := i.Identify(token); !known || u != user || g != grant || r != refused {
		t.Errorf("user %d, grant %d, refused %v, known %v; want %d, %d, %v", u, g, r, known, user, grant, refused)
	}
}

func TestVerifyAcceptsOnlyItsOwnSignature(t *testing.T) {
	token, _ := Signer("a")(t.Context(), 1)
	if !Verify("a", token) || Verify("b", token) {
		t.Error("the secret does not decide")
	}
	for _, bad := range []string{"", ".", "plain", token + "x", strings.Replace(token, ".1.", ".2.", 1)} {
		if Verify("a", bad) {
			t.Errorf("%q passed", bad)
		}
	}
}

func TestLifeOfAGrant(t *testing.T) {
	i := New(Signer("s"))
	refresh := endpoint(t, i)
	old, other, current := grant(t, i, 3), grant(t, i, 4), grant(t, i, 3)

	i.Expire(3)
	expect(t, i, old.Access, 3, 0, false)
	expect(t, i, current.Access, 3, 1, true)
	fresh, err := refresh(current.Refresh)
	if err != nil {
		t.Fatal(err)
	}
	expect(t, i, fresh.AccessToken, 3, 1, false)
	expect(t, i, current.Access, 3, 1, true)

	i.Retire(3, 0)
	i.Revoke(3)
	expect(t, i, old.Access, 3, 0, true)
	expect(t, i, fresh.AccessToken, 3, 1, true)
	expect(t, i, other.Access, 4, 0, false)
	for _, token := range []string{old.Refresh, fresh.RefreshToken, "refresh.4.0.0.unsigned"} {
		_, err := refresh(token)
		if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); !ok || refusal.ErrorCode != "invalid_grant" {
			t.Errorf("got %v, want invalid_grant", err)
		}
	}
	expect(t, i, grant(t, i, 3).Access, 3, 2, false)
}

func TestARefreshTokenWorksOnceAndEachUseIsHeard(t *testing.T) {
	i := New(Signer("s"))
	var heard, honoured atomic.Int64
	i.OnRefresh = func(user, grant int) {
		if user == 7 && grant == 0 {
			heard.Add(1)
		}
	}
	refresh, g := endpoint(t, i), grant(t, i, 7)
	var wg sync.WaitGroup
	for range 20 {
		wg.Go(func() {
			if _, err := refresh(g.Refresh); err == nil {
				honoured.Add(1)
			}
		})
	}
	wg.Wait()
	if heard.Load() != 20 || honoured.Load() != 1 {
		t.Errorf("heard %d, honoured %d", heard.Load(), honoured.Load())
	}
}

func TestAMintThatRepeatsItselfOrFails(t *testing.T) {
	var broken atomic.Bool
	i := New(func(context.Context, int) (string, error) {
		if broken.Load() {
			return "", errors.New("offline")
		}
		return "same", nil
	})
	refresh, g := endpoint(t, i), grant(t, i, 0)
	if _, err := i.Grant(t.Context(), 0); !errors.Is(err, ErrUnchanged) {
		t.Errorf("rotation: %v", err)
	}
	if _, err := i.Grant(t.Context(), 5); err == nil || !strings.Contains(err.Error(), "users 0 and 5") {
		t.Errorf("second user: %v", err)
	}
	i.Expire(0)
	broken.Store(true)
	if _, err := refresh(g.Refresh); err == nil {
		t.Error("refreshed with no mint")
	}
	broken.Store(false)
	if _, err := refresh(g.Refresh); err != nil {
		t.Errorf("a failed refresh spent the token: %v", err)
	}
	expect(t, i, "same", 0, 0, false)
}

func TestMemoryIsBounded(t *testing.T) {
	i := New(Signer("s"))
	var last Grant
	for range 3 * remembered {
		last = grant(t, i, 0)
	}
	expect(t, i, last.Access, 0, 3*remembered-1, false)
	if len(i.tokens) != remembered || len(i.users[0].grants) != remembered {
		t.Errorf("%d tokens and %d grants are kept", len(i.tokens), len(i.users[0].grants))
	}
}

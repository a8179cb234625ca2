package pool_test

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/oauth2"

	"github.com/mcpquake/mcpquake/pool"
)

type tokenFunc func() (*oauth2.Token, error)

func (f tokenFunc) Token() (*oauth2.Token, error) { return f() }

func (f *fake) acceptOnly(valid func() string) {
	f.intercept(func(w http.ResponseWriter, _ *http.Request, m seen) bool {
		refused := m.token != valid()
		if refused {
			w.WriteHeader(http.StatusUnauthorized)
		}
		return refused
	})
}

func TestConcurrent401sCauseOneRefresh(t *testing.T) {
	each(t, slices.Concat(sessionsOverHTTP, modernHTTP), pool.Options{}, func(t *testing.T, r *rig) {
		var issued, valid atomic.Int64
		r.pool.SetTokenSource("up", "ann", tokenFunc(func() (*oauth2.Token, error) {
			return &oauth2.Token{AccessToken: fmt.Sprint(issued.Add(1))}, nil
		}))
		r.acceptOnly(func() string { return fmt.Sprint(valid.Load()) })
		for range 3 {
			valid.Add(1)
			must(t, r.burst(30))
			equal(t, "tokens issued", issued.Load(), valid.Load())
		}
		equal(t, "handshakes", r.handshakes(), 1)
	})
}

func TestExpiredTokenIsNotSent(t *testing.T) {
	each(t, bothWires, pool.Options{}, func(t *testing.T, r *rig) {
		var expiry atomic.Pointer[time.Time]
		r.pool.SetTokenSource("up", "ann", tokenFunc(func() (*oauth2.Token, error) {
			if soon := time.Now().Add(500 * time.Millisecond); expiry.CompareAndSwap(nil, &soon) {
				return &oauth2.Token{AccessToken: "brief", Expiry: soon}, nil
			}
			return &oauth2.Token{AccessToken: "lasting"}, nil
		}))
		r.mustCall()
		time.Sleep(time.Until(*expiry.Load()))
		r.mustCall()
		equal(t, "token", r.saw("tools/call")[1].token, "lasting")
		r.expect("initialize", 1)
	})
}

func TestRefusedTokenIsNotSentAgainForOneCall(t *testing.T) {
	each(t, bothWires, pool.Options{}, func(t *testing.T, r *rig) {
		r.pool.SetTokenSource("up", "ann", oauth2.StaticTokenSource(&oauth2.Token{AccessToken: "same"}))
		r.refuseNext("tools/call", 401, "")
		failed(t, r.call(), 401, false)
		r.expect("tools/call", 1)
		r.mustCall()
		r.expect("initialize", 1)
	})
}

func TestHopelessSourceIsBackedOff(t *testing.T) {
	down := errors.New("the issuer is down")
	each(t, bothWires, pool.Options{}, func(t *testing.T, r *rig) {
		var asked atomic.Int64
		r.pool.SetTokenSource("up", "ann", tokenFunc(func() (*oauth2.Token, error) {
			if asked.Add(1) > 1 {
				return nil, down
			}
			return &oauth2.Token{AccessToken: "first"}, nil
		}))
		r.mustCall()
		r.acceptOnly(func() string { return "none" })
		start := time.Now()
		for _, err := range launch(50, func(int) error { return cmp.Or(r.call(), r.call(), r.call()) })() {
			is(t, err, down)
		}
		atMost(t, "calls of the source", int(asked.Load()), 1+attemptsIn(time.Since(start)))
		r.expect("initialize", 1)
	})
}

func TestErrorsHoldNoSecrets(t *testing.T) {
	each(t, bothWires, pool.Options{}, func(t *testing.T, r *rig) {
		s := r.server()
		s.URL = strings.Replace(s.URL, "//", "//ann:password-secret@", 1) + "?key=query-secret"
		s.Header = http.Header{"X-Api-Key": {"header-secret"}}
		must(t, r.pool.SetServer("up", s))
		must(t, r.as("bob"))
		equal(t, "without a token", r.saw("tools/call")[0].token, "Basic YW5uOnBhc3N3b3JkLXNlY3JldA==")
		r.pool.SetToken("up", "ann", "token-secret\n")

		check := func() {
			t.Helper()
			if err := r.call(); err == nil || strings.Contains(err.Error(), "-secret") {
				t.Errorf("got %v, want an error without secrets", err)
			}
		}
		for _, answer := range []struct {
			status int
			format string
		}{
			{403, "%s"}, {200, "%s"}, {200, envelope("$id", `"error":{"code":1,"message":%q}`)},
			{200, envelope("$id", `"result":{"isError":true,"content":[{"type":"text","text":%q}]}`)},
		} {
			r.handle("tools/call", func(w http.ResponseWriter, req *http.Request, m seen) {
				echoed := fmt.Sprint(req.URL, " ", m.token, " ", req.Header.Get("X-Api-Key"))
				if strings.Count(echoed, "-secret") != 3 {
					t.Errorf("the server got only %s", echoed)
				}
				respond(answer.status, fmt.Sprintf(answer.format, echoed))(w, req, m)
			})
			check()
		}
		r.handle("tools/call", drop)
		check()
		r.pool.SetToken("up", "ann", "token-secret\r\nX: y")
		check()
	})
}

func TestACallGoesOnWhenItsCredentialIsReplacedBeforeItIsSent(t *testing.T) {
	each(t, bothWires, pool.Options{}, func(t *testing.T, r *rig) {
		r.pool.SetTokenSource("up", "ann", tokenFunc(func() (*oauth2.Token, error) {
			r.pool.SetToken("up", "ann", "new")
			return nil, errors.New("invalid_grant")
		}))
		r.mustCall()
		equal(t, "token", r.saw("tools/call")[0].token, "new")
	})
}

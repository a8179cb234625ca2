package pool_test

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/mcpquake/mcpquake/pool"
)

func (r *rig) configure(change func(*pool.Server)) {
	s := r.server()
	change(&s)
	must(r.t, r.pool.SetServer("up", s))
}

func TestHeadersOfAServerAUserAndACall(t *testing.T) {
	each(t, slices.Concat(bothWires, legacySSE[:1], modernHTTP[:1]), pool.Options{}, func(t *testing.T, r *rig) {
		r.configure(func(s *pool.Server) { s.Header = http.Header{"X-Key": {"shared"}, "X-Team": {"blue"}} })
		must(t, r.pool.SetUser("up", "ann", pool.User{Header: http.Header{"x-key": {"user-secret"}}}))
		own := pool.WithHeader(http.Header{"X-Team": {"call-secret"}})
		_, err := say(r.ctx, r.client, "echo", "", own)
		must(t, cmp.Or(err, r.call(), r.as("bob")))
		for i, want := range []string{"[user-secret] [call-secret]", "[user-secret] [blue]", "[shared] [blue]"} {
			h := r.saw("tools/call")[i].header
			equal(t, "headers", fmt.Sprint(h["X-Key"], h["X-Team"]), want)
		}
		for _, status := range []int{400, 500} {
			r.refuseNext("tools/call", status, envelope("$id", `"error":{"code":1,"message":"user-secret call-secret"}`))
			_, err = say(r.ctx, r.client, "echo", "", own)
			mentions(t, err, "[redacted] [redacted]")
		}
		for name, value := range map[string]string{"Authorization": "x", "Mcp-Session-Id": "x", "Host": "x", "X-Team": "a\r\nb: c"} {
			_, err = say(r.ctx, r.client, "echo", "", pool.WithHeader(http.Header{name: {value}}))
			mentions(t, err, name)
		}
	})
}

func TestRequireCredential(t *testing.T) {
	each(t, []kind{lean, stdio}, pool.Options{}, func(t *testing.T, r *rig) {
		r.configure(func(s *pool.Server) {
			s.RequireCredential, s.Header = true, http.Header{"Authorization": {"Bearer shared"}}
		})
		is(t, r.call(), pool.ErrNoCredential)
		for _, signOut := range []func(){func() { r.pool.SetToken("up", "ann", "") }, func() { r.pool.Forget("up", "ann") }} {
			r.pool.SetToken("up", "ann", "own")
			r.mustCall()
			signOut()
			is(t, r.call(), pool.ErrNoCredential)
		}
		must(t, r.pool.SetUser("up", "ann", pool.User{Header: http.Header{"X-Key": {"own"}}}))
		r.mustCall()
		equal(t, "token of a user with a key", r.saw("tools/call")[2].token, "")
	})
}

func TestSignedOutUsersAreForgotten(t *testing.T) {
	heap := func() int {
		var m runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&m)
		return int(m.HeapAlloc)
	}
	const users = 20000
	p := newPool(t, pool.Options{}, pool.Server{URL: "http://127.0.0.1/"})
	for name, way := range map[string]struct {
		signOut   func(server, user string)
		bytesEach int
	}{
		"Forget": {p.Forget, 4}, "Revoke": {p.Revoke, 40}, "no token": {func(server, user string) { p.SetToken(server, user, "") }, 4},
	} {
		before := heap()
		for i := range users {
			user := fmt.Sprint(name, i, "@example.com")
			p.SetToken("up", user, "token")
			way.signOut("up", user)
		}
		atMost(t, "bytes kept for each user by "+name, (heap()-before)/users, way.bytesEach)
	}
	is(t, echo(t.Context(), p.Client("up", "Revoke7@example.com"), "echo", ""), pool.ErrRevoked)
}

func TestMaxCalls(t *testing.T) {
	each(t, []kind{lean, stdio}, pool.Options{}, func(t *testing.T, r *rig) {
		r.configure(func(s *pool.Server) { s.MaxCalls = 2 })
		held := r.hold(r.ctx, 2)
		ctx, cancel := context.WithCancel(r.ctx)
		waiting := launch(1, func(int) error { return r.as("bob") })
		impatient := launch(1, func(int) error { return echo(ctx, r.client, "echo", "") })
		eventually(t, "two more calls", func() bool { return r.pool.ServerStats()["up"].InFlight == 4 })
		cancel()
		failed(t, impatient()[0], 0, false)
		r.expect("tools/call", 2)
		close(r.release)
		must(t, cmp.Or(append(held(), waiting()...)...))
	})
}

type roundTripFunc func(*http.Request) (*http.Response, error)

func (f roundTripFunc) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

func TestTransportAndDialHooks(t *testing.T) {
	each(t, []kind{lean, h2, legacySSE[0]}, pool.Options{}, func(t *testing.T, r *rig) {
		r.configure(func(s *pool.Server) {
			s.URL = strings.Replace(s.URL, r.address, "127.0.0.1:1", 1)
			s.Dial = func(ctx context.Context, network, _ string) (net.Conn, error) {
				return new(net.Dialer).DialContext(ctx, network, r.address)
			}
			s.Transport = func(next http.RoundTripper) http.RoundTripper {
				return roundTripFunc(func(req *http.Request) (*http.Response, error) {
					req = req.Clone(req.Context())
					req.Header.Set("Trace", fmt.Sprint(req.Context().Value(nameKey{})))
					return next.RoundTrip(req)
				})
			}
		})
		must(t, echo(context.WithValue(r.ctx, nameKey{}, "t1"), r.client, "echo", ""))
		equal(t, "trace", r.saw("tools/call")[0].header.Get("Trace"), "t1")
	})
}

func TestHostsOwnTransportNeverCausesAResend(t *testing.T) {
	each(t, []kind{lean}, pool.Options{}, func(t *testing.T, r *rig) {
		own := new(http.Transport)
		defer own.CloseIdleConnections()
		r.configure(func(s *pool.Server) { s.Transport = func(http.RoundTripper) http.RoundTripper { return own } })
		r.handleNext("tools/call", drop)
		failed(t, r.call(), 0, true)
		r.expect("tools/call", 1)
		must(t, r.pool.Shutdown(r.ctx))
	})
}

func TestEventsLogsAndFigures(t *testing.T) {
	t.Parallel()
	var mu sync.Mutex
	var kinds []string
	var log bytes.Buffer
	r := newRig(t, lean, pool.Options{Logger: slog.New(slog.NewTextHandler(&log, nil)), OnEvent: func(e pool.Event) {
		mu.Lock()
		defer mu.Unlock()
		kinds = append(kinds, fmt.Sprint(e.Kind, " ", e.Server, "/", e.User))
	}})
	must(t, r.pool.SetServer("quiet", r.server()))
	r.pool.SetToken("up", "ann", "token-secret")
	r.refuseNext("initialize", 500, "bad token-secret")
	is(t, r.call(), pool.ErrHandshake)
	r.mustCall()
	r.forget()
	r.mustCall()
	must(t, r.pool.SetServer("up", r.server()))
	eventually(t, "the session to close", func() bool { return r.events(pool.EventSessionClosed) == 1 })
	all := r.pool.ServerStats()
	must(t, r.pool.Shutdown(r.ctx))

	equal(t, "events", strings.ReplaceAll(strings.Join(kinds, ", "), " up/ann", ""),
		"handshake-failed, session-opened, session-lost, call-resent, session-opened, session-closed")
	equal(t, "figures", fmt.Sprint(all["up"].Calls, all["up"].Failures, all["quiet"].Calls), "3 1 0")
	mentions(t, errors.New(log.String()), `level=WARN msg=session-lost server=up user=ann detail="HTTP 404 Not Found"`)
	equal(t, "the log has the token", strings.Contains(log.String(), "token-secret"), false)
}

func TestAbandonSaysNothing(t *testing.T) {
	each(t, []kind{lean, standard, legacySSE[0], stdio}, pool.Options{Stream: pool.StreamAlways}, func(t *testing.T, r *rig) {
		wait := r.hold(r.ctx, 3)
		if !r.kind.stdio {
			r.await("GET", 1)
		}
		r.pool.Abandon()
		for _, err := range wait() {
			is(t, err, pool.ErrClosed)
		}
		eventually(t, "the connections to close", func() bool { return r.open.Load() == 0 && (!r.kind.stdio || r.live() == 0) })
		equal(t, "last words", r.count("DELETE", "notifications/cancelled"), 0)
	})
}

func TestStreamNever(t *testing.T) {
	each(t, bothWires, pool.Options{Stream: pool.StreamNever, Handlers: helpful}, func(t *testing.T, r *rig) {
		equal(t, "on the call's own stream", r.ask(askName, "result.action"), "accept")
		_, err := r.client.Subscribe(r.ctx, uri)
		mentions(t, err, "no stream")
		r.expect("GET", 0)
	})
}

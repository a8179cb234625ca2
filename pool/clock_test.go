package pool_test

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/http"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/oauth2"

	"github.com/mcpquake/mcpquake/pool"
)

// pipes is a network in memory, on which synctest's clock can run.
type pipes struct {
	conns   chan net.Conn
	closed  chan struct{}
	dials   atomic.Int64
	refused atomic.Bool
}

func (p *pipes) Addr() net.Addr { return &net.TCPAddr{} }
func (p *pipes) Close() error   { close(p.closed); return nil }

func (p *pipes) Accept() (net.Conn, error) {
	select {
	case c := <-p.conns:
		return c, nil
	case <-p.closed:
		return nil, net.ErrClosed
	}
}

func (p *pipes) dial(context.Context, string, string) (net.Conn, error) {
	if p.dials.Add(1); p.refused.Load() {
		return nil, errors.New("connection refused")
	}
	ours, theirs := net.Pipe()
	p.conns <- theirs
	return ours, nil
}

// onFakeClock runs test against a fake server in a synctest bubble.
func onFakeClock(t *testing.T, opts pool.Options, test func(*testing.T, *rig, *pipes)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		f := &fake{t: t, kind: lean, revision: lean.protocol(), sessions: map[string]*fakeSession{}, release: make(chan struct{})}
		network := &pipes{conns: make(chan net.Conn, 1024), closed: make(chan struct{})}
		server := &http.Server{Handler: f, IdleTimeout: time.Second}
		go func() { _ = server.Serve(network) }()
		t.Cleanup(func() {
			server.Close()
			time.Sleep(time.Minute) // for the timers that are left
		})
		p := newPool(t, opts, pool.Server{URL: "http://127.0.0.1/mcp", Protocol: f.revision, Dial: network.dial})
		test(t, &rig{fake: f, pool: p, client: p.Client("up", "ann"), ctx: t.Context()}, network)
	})
}

func TestIdleEntriesAreSweptByOtherCalls(t *testing.T) {
	onFakeClock(t, pool.Options{}, func(t *testing.T, r *rig, _ *pipes) {
		wait := r.hold(r.ctx, 1)
		_, err := r.pool.Client("up", "subscriber").Subscribe(r.ctx, uri)
		must(t, err)
		must(t, r.as("idle"))
		idle := r.saw("tools/call")[1].session
		time.Sleep(299 * time.Second)
		r.mustCall()
		time.Sleep(time.Hour)
		r.expect("DELETE", 0)
		r.mustCall()
		synctest.Wait()
		r.expect("DELETE", 1)
		equal(t, "deleted", r.saw("DELETE")[0].session, idle)
		equal(t, "subscriptions", r.publish(uri), 1)
		close(r.release)
		must(t, wait()[0])
	})
}

func TestOutageOfAMinute(t *testing.T) {
	onFakeClock(t, pool.Options{}, func(t *testing.T, r *rig, network *pipes) {
		r.mustCall()
		network.refused.Store(true)
		time.Sleep(2 * time.Second) // the server closes the idle connection
		failed(t, r.call(), 0, false)
		start, before := time.Now(), network.dials.Load()
		callers := launch(20, func(int) error {
			for r.call() != nil {
			}
			return nil
		})
		time.Sleep(time.Minute)
		equal(t, "down", r.pool.ServerStats()["up"].Down, true)
		atMost(t, "dials", int(network.dials.Load()-before), attemptsIn(time.Minute))
		network.refused.Store(false)
		callers()
		atMost(t, "ms to recover", int((time.Since(start) - time.Minute).Milliseconds()), 1000)
		equal(t, "down and up", [2]int64{r.events(pool.EventServerDown), r.events(pool.EventServerUp)}, [2]int64{1, 1})
		r.expect("initialize", 1)
	})
}

func TestHungTokenSourceIsBoundedAndNamed(t *testing.T) {
	onFakeClock(t, pool.Options{IdleTTL: 24 * time.Hour}, func(t *testing.T, r *rig, _ *pipes) {
		var asked atomic.Int64
		tokens := make(chan string)
		r.pool.SetTokenSource("up", "ann", tokenFunc(func() (*oauth2.Token, error) {
			asked.Add(1)
			return &oauth2.Token{AccessToken: <-tokens, Expiry: time.Now().Add(time.Hour)}, nil
		}))
		for round, token := range []string{"for the handshake", "for a call"} {
			start := time.Now()
			mentions(t, r.call(), "token source failed: it gave no token within 30s")
			equal(t, "waited", time.Since(start), 30*time.Second)
			mentions(t, r.call(), "token source")
			equal(t, "calls of the source", asked.Load(), int64(round+1))
			tokens <- token
			r.mustCall()
			equal(t, "token", r.saw("tools/call")[round].token, token)
			if round == 0 {
				time.Sleep(time.Hour) // the token expires, and the session stays
			}
		}
	})
}

func TestStreamThatEndsAtOnceIsReopenedRarely(t *testing.T) {
	onFakeClock(t, pool.Options{Stream: pool.StreamAlways}, func(t *testing.T, r *rig, _ *pipes) {
		r.handle("GET", func(w http.ResponseWriter, _ *http.Request, _ seen) { event(w, ": bye\n\n") })
		r.mustCall()
		time.Sleep(time.Minute)
		before := r.count("GET")
		time.Sleep(5 * time.Minute)
		if n := r.count("GET") - before; n < 10 || n > 14 {
			t.Errorf("%d streams in five minutes, want one every 22.5 to 30 s", n)
		}
	})
}

func TestAutoSurvivesAServerThatIgnoresTheProbe(t *testing.T) {
	onFakeClock(t, pool.Options{}, func(t *testing.T, r *rig, _ *pipes) {
		r.answerWith(func(m seen) string { return map[string]string{"server/discover": silence}[m.method] })
		must(t, r.pool.SetServer("up", pool.Server{Connect: r.pipeChild}))
		start := time.Now()
		must(t, cmp.Or(r.call(), r.call()))
		equal(t, "waited", time.Since(start), 5*time.Second)
		equal(t, "events", r.events(pool.EventProbeIgnored), 1)
		r.expect("notifications/cancelled", 0)
	})
}

func TestPollingLastsUntilTheCallsDeadline(t *testing.T) {
	onFakeClock(t, pool.Options{}, func(t *testing.T, r *rig, _ *pipes) {
		r.mustCall()
		r.intercept(func(w http.ResponseWriter, _ *http.Request, _ seen) bool {
			event(w, "id: 1\nretry: 400\ndata:\n\n")
			return true
		})
		ctx, cancel := context.WithTimeout(r.ctx, 5*time.Second)
		defer cancel()
		is(t, echo(ctx, r.client, "echo", ""), context.DeadlineExceeded)
		r.expect("GET", 12)
	})
}

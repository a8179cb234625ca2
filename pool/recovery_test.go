package pool_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcpquake/mcpquake/pool"
)

// handle answers every HTTP request for one method.
func (f *fake) handle(method string, handler func(http.ResponseWriter, *http.Request, seen)) {
	f.intercept(func(w http.ResponseWriter, r *http.Request, m seen) bool {
		if m.method == method {
			handler(w, r, m)
		}
		return m.method == method
	})
}

// handleNext answers the next one only.
func (f *fake) handleNext(method string, handler func(http.ResponseWriter, *http.Request, seen)) {
	var used atomic.Bool
	f.intercept(func(w http.ResponseWriter, r *http.Request, m seen) bool {
		mine := m.method == method && !used.Swap(true)
		if mine {
			handler(w, r, m)
		}
		return mine
	})
}

func respond(status int, body string) func(http.ResponseWriter, *http.Request, seen) {
	return func(w http.ResponseWriter, _ *http.Request, m seen) {
		w.WriteHeader(status)
		_, _ = io.WriteString(w, strings.ReplaceAll(body, "$id", m.id))
	}
}

func (f *fake) refuseNext(method string, status int, body string) {
	f.handleNext(method, respond(status, body))
}

func drop(http.ResponseWriter, *http.Request, seen) { panic(http.ErrAbortHandler) }

func TestConcurrentRefusalsCauseOneInitialize(t *testing.T) {
	each(t, streamable, pool.Options{}, func(t *testing.T, r *rig) {
		const n = 30
		r.mustCall()
		for round, refuse := range []func(http.ResponseWriter, *http.Request, seen){
			respond(404, ""),
			respond(404, "<html>Not Found</html>"),
			respond(404, envelope("$id", `"error":{"code":-32001,"message":"Session not found"}`)),
			respond(400, `{"jsonrpc":"2.0","error":{"code":-32000,"message":"Bad Request: No valid session ID provided"}}`),
			respond(400, "Invalid session"),
		} {
			calls := r.saw("tools/call")
			stale, gathered := calls[len(calls)-1].session, make(chan struct{})
			r.intercept(func(w http.ResponseWriter, req *http.Request, m seen) bool {
				if m.session == stale {
					<-gathered
					refuse(w, req, m)
				}
				return m.session == stale
			})
			wait := launch(n, func(int) error { return r.call() })
			r.await("tools/call", len(calls)+n)
			close(gathered)
			must(t, cmp.Or(wait()...))
			r.expect("initialize", round+2)
			r.expect("tools/call", len(calls)+2*n)
		}
		for _, m := range r.saw("initialize") {
			equal(t, "session and version on initialize", m.session+m.header.Get("Mcp-Protocol-Version"), "")
		}
		must(t, r.pool.Shutdown(r.ctx))
		r.expect("DELETE", 1)
	})
}

func TestLate404KeepsTheNewerSession(t *testing.T) {
	each(t, streamable, pool.Options{}, func(t *testing.T, r *rig) {
		arrived := make(chan struct{})
		r.handleNext("tools/call", func(w http.ResponseWriter, _ *http.Request, _ seen) {
			close(arrived)
			<-r.release
			w.WriteHeader(http.StatusNotFound)
		})
		wait := launch(1, func(int) error { return r.call() })
		<-arrived
		r.forget()
		r.mustCall()
		close(r.release)
		must(t, wait()[0])
		r.expect("initialize", 2)
	})
}

func TestSecond404ReachesTheCaller(t *testing.T) {
	each(t, bothWires, pool.Options{}, func(t *testing.T, r *rig) {
		r.handle("tools/call", respond(404, ""))
		failed(t, r.call(), 404, false)
		r.expect("tools/call", 2)
	})
}

func Test404WithoutASessionReachesTheCaller(t *testing.T) {
	each(t, slices.Concat(bothWires, modernHTTP), pool.Options{}, func(t *testing.T, r *rig) {
		r.intercept(func(w http.ResponseWriter, req *http.Request, m seen) bool {
			switch m.method {
			case "initialize":
				respond(200, envelope("$id", `"result":{"protocolVersion":"2025-11-25"}`))(w, req, m)
			case "notifications/initialized":
				w.WriteHeader(http.StatusAccepted)
			case "tools/call":
				w.WriteHeader(http.StatusNotFound)
			case "ping":
				respond(404, envelope("$id", unknownMethod))(w, req, m)
			}
			return m.method != "server/discover"
		})
		failed(t, r.call(), 404, false)
		_, err := r.client.Do(r.ctx, pool.Request{Method: "ping"}, nil)
		equal(t, "code", as[*pool.RPCError](t, err).Code, -32601)
		r.expect("tools/call", 1)
		equal(t, "handshakes", r.handshakes(), 1)
	})
}

func TestOneBadAnswerCostsOneCall(t *testing.T) {
	each(t, streamable, pool.Options{}, func(t *testing.T, r *rig) {
		healthy := r.hold(r.ctx, 5)
		calls := 5
		try := func(handler func(http.ResponseWriter, *http.Request, seen)) error {
			r.handleNext("tools/call", handler)
			err := r.call()
			r.mustCall()
			calls += 2
			return err
		}
		failed(t, try(respond(503, "<html>busy</html>")), 503, true)
		failed(t, try(respond(429, "")), 429, false)
		failed(t, try(respond(400, "malformed")), 400, false)
		failed(t, try(respond(400, "Database not initialized")), 400, false)
		failed(t, try(respond(202, "")), 202, true)
		failed(t, try(respond(200, envelope("1"+strings.Repeat("0", 15), text("another call's")))), 200, true)
		failed(t, try(respond(200, `{"jsonrpc":"2.0","id":$id,"result":{"content":[`)), 200, true)
		failed(t, try(drop), 0, true)
		failed(t, try(func(w http.ResponseWriter, _ *http.Request, _ seen) { event(w, ": no reply\n\n") }), 0, true)
		isA[*pool.RPCError](t, try(respond(400, envelope("$id", `"error":{"code":-32602,"message":"invalid session id for this tool"}`))))
		isA[*pool.RPCError](t, try(respond(200, envelope("$id", `"error":{"code":-32000,"message":"Session not found"}`))))
		close(r.release)
		must(t, cmp.Or(healthy()...))
		r.expect("initialize", 1)
		r.expect("tools/call", calls)
	})
}

func TestHandshakeOutlivesItsFirstCaller(t *testing.T) {
	each(t, withSessions, pool.Options{}, func(t *testing.T, r *rig) {
		r.stall("initialize")
		ctx, cancel := context.WithCancel(r.ctx)
		first := launch(1, func(int) error { return echo(ctx, r.client, "echo", "") })
		r.await("initialize", 1)
		others := launch(10, func(int) error { return r.call() })
		cancel()
		is(t, first()[0], context.Canceled)
		failed(t, first()[0], 0, false)
		close(r.release)
		must(t, cmp.Or(others()...))
		r.expect("initialize", 1)
		r.expect("notifications/cancelled", 0)
	})
}

func TestCallsWaitForInitializedToBeAccepted(t *testing.T) {
	each(t, sessionsOverHTTP, pool.Options{}, func(t *testing.T, r *rig) {
		r.handle("notifications/initialized", func(w http.ResponseWriter, _ *http.Request, _ seen) {
			<-r.release
			w.WriteHeader(http.StatusAccepted)
		})
		wait := launch(1, func(int) error { return r.call() })
		r.await("notifications/initialized", 1)
		ctx, cancel := context.WithTimeout(r.ctx, 30*time.Millisecond)
		defer cancel()
		is(t, echo(ctx, r.client, "echo", ""), context.DeadlineExceeded)
		r.expect("tools/call", 0)
		close(r.release)
		must(t, wait()[0])
	})
}

func TestFailedHandshakeLeavesNothingHalfOpen(t *testing.T) {
	each(t, sessionsOverHTTP, pool.Options{}, func(t *testing.T, r *rig) {
		r.refuseNext("notifications/initialized", 500, "disk full")
		err := r.call()
		failed(t, err, 500, false)
		equal(t, "names the cause", strings.Contains(err.Error(), "disk full"), true)
		r.awaitLive(0)
		r.mustCall()
	})
}

func TestSessionForgottenDuringItsHandshakeCostsNoCall(t *testing.T) {
	each(t, bothWires, pool.Options{}, func(t *testing.T, r *rig) {
		r.refuseNext("notifications/initialized", 404, "")
		r.mustCall()
		r.expect("initialize", 2)
		r.expect("DELETE", 0)
	})
}

func TestFailingHandshakesBackOff(t *testing.T) {
	each(t, []kind{lean, standard, stdio}, pool.Options{}, func(t *testing.T, r *rig) {
		r.answerWith(func(seen) string { return `"error":{"code":-32603,"message":"warming up"}` })
		start := time.Now()
		errs := launch(100, func(int) (err error) {
			for range 3 {
				err = r.call()
			}
			return err
		})()
		for _, err := range errs {
			equal(t, "cause", as[*pool.RPCError](t, err).Message, "warming up")
		}
		atMost(t, "handshakes", r.handshakes(), attemptsIn(time.Since(start)))
		r.awaitLive(0)
		r.override.Store(nil)
		r.mustCall()
	})
}

// attemptsIn is the most attempts that backoff allows in d.
func attemptsIn(d time.Duration) (n int) {
	for delay := 25 * time.Millisecond; d >= 0; delay = min(2*delay, time.Second) {
		d -= delay * 3 / 4
		n++
	}
	return n
}

func TestHandshakeTimeout(t *testing.T) {
	each(t, []kind{lean, standard, stdio}, pool.Options{HandshakeTimeout: 200 * time.Millisecond}, func(t *testing.T, r *rig) {
		r.stall("initialize")
		err := r.call()
		failed(t, err, 0, false)
		equal(t, "names the limit", strings.Contains(err.Error(), "within 200ms"), true)
	})
}

func TestBackToBackRestarts(t *testing.T) {
	each(t, withSessions, pool.Options{}, func(t *testing.T, r *rig) {
		r.mustCall()
		for restarts := 1; restarts <= 4; restarts++ {
			r.restart()
			must(t, r.burst(10))
			r.expect("initialize", restarts+1)
		}
	})
}

func TestReplicasWithoutSharedSessionsEndInAnError(t *testing.T) {
	each(t, bothWires, pool.Options{}, func(t *testing.T, r *rig) {
		replicas := []*fake{newFake(t, lean), newFake(t, lean)}
		replicas[1].issued = 1000
		var turn atomic.Int64
		r.intercept(func(w http.ResponseWriter, req *http.Request, m seen) bool {
			req.Body = io.NopCloser(strings.NewReader(m.message.Raw))
			replicas[turn.Add(1)%2].ServeHTTP(w, req)
			return true
		})
		for _, err := range launch(50, func(int) error { return r.call() })() {
			failed(t, err, 404, false)
		}
		atMost(t, "handshakes", r.handshakes(), 8)
	})
}

func toolNames(t *testing.T, r *rig) string {
	t.Helper()
	tools, err := r.client.ListTools(r.ctx)
	must(t, err)
	var names []string
	for _, tool := range tools {
		names = append(names, tool.Name)
	}
	return strings.Join(names, " ")
}

// cacheTools lists the tools until the server no longer sees it.
func cacheTools(t *testing.T, r *rig) {
	eventually(t, "the list to be cached", func() bool {
		before := r.count("tools/list")
		toolNames(t, r)
		return r.count("tools/list") == before
	})
}

func TestNewSessionBringsNewMetadata(t *testing.T) {
	each(t, withSessions, pool.Options{}, func(t *testing.T, r *rig) {
		equal(t, "tools", toolNames(t, r), "echo wait")
		if !r.kind.legacySSE {
			r.expect("GET", 0)
		}
		cacheTools(t, r)
		r.with(func() { r.toolName = "changed" })
		r.broadcast(`{"jsonrpc":"2.0","method":"notifications/tools/list_changed"}`)
		eventually(t, "the changed list", func() bool { return toolNames(t, r) == "changed wait" })
		cacheTools(t, r)

		readers := launch(4, func(int) error {
			for {
				if info, err := r.client.Info(r.ctx); err != nil || info.Protocol != r.kind.protocol() {
					return err
				}
				time.Sleep(time.Millisecond)
			}
		})
		next := map[bool]string{false: "2025-06-18", true: "2025-11-25"}[r.kind.revision != ""]
		r.with(func() { r.toolName, r.revision = "upgraded", next })
		r.restart()
		r.mustCall()
		equal(t, "tools", toolNames(t, r), "upgraded wait")
		must(t, cmp.Or(readers()...))
	})
}

func TestUpgradeAcrossEras(t *testing.T) {
	each(t, []kind{lean, standard, stdio}, pool.Options{}, func(t *testing.T, r *rig) {
		s := r.server()
		s.Protocol = ""
		must(t, r.pool.SetServer("up", s))
		r.mustCall()
		for _, revision := range []string{modern, "2025-06-18"} {
			r.with(func() { r.revision = revision })
			r.restart()
			must(t, r.burst(10))
			info, err := r.client.Info(r.ctx)
			must(t, err)
			equal(t, "revision", info.Protocol, revision)
		}
	})
}

func TestListsAreBounded(t *testing.T) {
	each(t, bothWires, pool.Options{MaxMessageBytes: 4000}, func(t *testing.T, r *rig) {
		r.mustCall()
		for want, cursor := range map[string]string{"repeats a cursor": "same", "over the limit": "$id"} {
			r.handle("tools/list", respond(200, envelope("$id", `"result":{"tools":[],"nextCursor":"`+cursor+`"}`)))
			if _, err := r.client.ListTools(r.ctx); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want %q", err, want)
			}
		}
	})
}

func TestLogLevelIsRestoredBeforeCalls(t *testing.T) {
	each(t, everyKind, pool.Options{}, func(t *testing.T, r *rig) {
		must(t, r.client.SetLogLevel(r.ctx, mcp.LoggingLevelWarning))
		r.restart()
		r.mustCall()
		log := r.saw("logging/setLevel", "tools/call")
		call := log[len(log)-1]
		if r.kind.revision == modern {
			equal(t, "level", call.param(`_meta.io\.modelcontextprotocol/logLevel`), "warning")
			return
		}
		equal(t, "level", log[len(log)-2].param("level"), "warning")
		equal(t, "its session", log[len(log)-2].session, call.session)
		r.expect("initialize", 2)
	})
}

func TestLostCallIsResentOnlyIfIdempotent(t *testing.T) {
	each(t, slices.Concat(sessionsOverHTTP, modernHTTP), pool.Options{}, func(t *testing.T, r *rig) {
		r.mustCall()
		r.handleNext("tools/call", drop)
		failed(t, r.call(), 0, true)
		r.expect("tools/call", 2)

		r.handleNext("tools/call", drop)
		_, err := say(r.ctx, r.client, "echo", "", pool.Idempotent())
		must(t, err)
		r.expect("tools/call", 4)

		r.handle("tools/call", drop)
		_, err = say(r.ctx, r.client, "echo", "", pool.Idempotent())
		failed(t, err, 0, true)
		r.expect("tools/call", 6)
		equal(t, "handshakes", r.handshakes(), 1)
	})
}

func TestLostStreamFailsItsCalls(t *testing.T) {
	each(t, append(legacySSE, stdio, stdio.speaking(modern)), pool.Options{}, func(t *testing.T, r *rig) {
		wait := r.hold(r.ctx, 20)
		r.forget()
		for _, err := range wait() {
			failed(t, err, 0, true)
		}
		must(t, r.burst(20))
		equal(t, "handshakes", r.handshakes(), 2)
		r.expect("tools/call", 40)
	})
}

func TestReplyStreamIsResumed(t *testing.T) {
	each(t, streamable, pool.Options{}, func(t *testing.T, r *rig) {
		var hungUp atomic.Pointer[time.Time]
		r.intercept(func(w http.ResponseWriter, req *http.Request, m seen) bool {
			switch last := req.Header.Get("Last-Event-Id"); {
			case m.method == "tools/call":
				hungUp.Store(new(time.Now()))
				event(w, "id: "+m.id+"\nretry: 60\ndata:\n\nid: never-completed\n")
			case m.method == "GET" && time.Since(*hungUp.Load()) < 60*time.Millisecond:
				t.Error("resumed before the server's retry time")
			case m.method == "GET":
				event(w, "data: "+envelope(last, text("hi"))+"\n\n")
			default:
				return false
			}
			return true
		})
		r.mustCall()
		r.expect("tools/call", 1)

		r.intercept(func(w http.ResponseWriter, _ *http.Request, m seen) bool {
			if m.method != "DELETE" {
				event(w, "id: 1\ndata:\n\n")
			}
			return true
		})
		failed(t, r.call(), 0, true)
		r.expect("tools/call", 2)
		r.expect("GET", 1+3)
	})
}

func TestOutageSharesOneAttempt(t *testing.T) {
	each(t, []kind{lean, standard, lean.speaking(modern)}, pool.Options{}, func(t *testing.T, r *rig) {
		r.mustCall()
		r.resetting.Store(true)
		r.http.CloseClientConnections()
		start, before := time.Now(), r.accepted.Load()
		for range 4 {
			isA[*pool.TransportError](t, r.call())
		}
		for _, err := range launch(crowd, func(i int) error { return cmp.Or(r.call(), r.call()) })() {
			isA[*pool.TransportError](t, err)
		}
		atMost(t, "dials", int(r.accepted.Load()-before), 3+attemptsIn(time.Since(start)))
		r.resetting.Store(false)
		r.mustCall()
		equal(t, "handshakes", r.handshakes(), 1)
	})
}

func TestRepliesOfADrainingServerDoNotEndItsOutage(t *testing.T) {
	each(t, bothWires, pool.Options{}, func(t *testing.T, r *rig) {
		const draining = 20
		drained := r.hold(r.ctx, draining)
		r.resetting.Store(true)
		r.http.Config.SetKeepAlivesEnabled(false)
		start, before := time.Now(), r.accepted.Load()
		for range 3 {
			isA[*pool.TransportError](t, r.call())
		}
		waiting := launch(crowd/2, func(int) error { return cmp.Or(r.call(), r.call()) })
		isA[*pool.TransportError](t, r.call())
		later := launch(crowd/2, func(int) error { return r.call() })
		for range draining {
			r.release <- struct{}{}
		}
		must(t, cmp.Or(drained()...))
		for _, err := range append(waiting(), later()...) {
			isA[*pool.TransportError](t, err)
		}
		atMost(t, "dials", int(r.accepted.Load()-before), 3+attemptsIn(time.Since(start)))
	})
}

func TestServerIsNeverWrittenOff(t *testing.T) {
	each(t, append(bothWires, lean.speaking(modern)), pool.Options{}, func(t *testing.T, r *rig) {
		r.mustCall()
		for range 7 {
			r.resetting.Store(true)
			r.http.CloseClientConnections()
			r.forget()
			isA[*pool.TransportError](t, r.call())
			r.resetting.Store(false)
			r.mustCall()
		}
	})
}

func TestRefusedDialCannotHaveRun(t *testing.T) {
	each(t, bothWires, pool.Options{}, func(t *testing.T, r *rig) {
		r.stop()
		err := r.call()
		failed(t, err, 0, false)
		equal(t, "names the cause", strings.Contains(err.Error(), "refused"), true)
	})
}

func TestSlowCallEndsAnOutageForTheOthers(t *testing.T) {
	each(t, bothWires, pool.Options{}, func(t *testing.T, r *rig) {
		r.handle("tools/call", drop)
		for range 3 {
			failed(t, r.call(), 0, true)
		}
		r.before.Store(nil)
		wait := r.hold(r.ctx, 10)
		close(r.release)
		must(t, cmp.Or(wait()...))
	})
}

func TestImpatientCallersDoNotProlongAnOutage(t *testing.T) {
	each(t, bothWires, pool.Options{}, func(t *testing.T, r *rig) {
		r.handle("tools/call", drop)
		for range 4 {
			failed(t, r.call(), 0, true)
		}
		// Now every call outlasts its caller. A shut gate never lets two through together.
		var inFlight atomic.Int64
		var reopened atomic.Bool
		r.handle("tools/call", func(_ http.ResponseWriter, req *http.Request, _ seen) {
			if inFlight.Add(1) > 8 {
				reopened.Store(true)
			}
			<-req.Context().Done()
			inFlight.Add(-1)
		})
		launch(20, func(int) error {
			for !reopened.Load() && r.ctx.Err() == nil {
				ctx, cancel := context.WithTimeout(r.ctx, 500*time.Millisecond)
				_ = echo(ctx, r.client, "echo", "")
				cancel()
			}
			return nil
		})()
		equal(t, "calls go through together again", reopened.Load(), true)
	})
}

func TestClosedIdleConnectionIsNoticedBeforeWriting(t *testing.T) {
	each(t, http1, pool.Options{}, func(t *testing.T, r *rig) {
		for range 5 {
			must(t, r.burst(8))
			r.http.CloseClientConnections()
		}
		r.expect("tools/call", 40)
	})
}

func TestConnectionIsRetiredAheadOfAnAnnouncedLimit(t *testing.T) {
	each(t, bothWires, pool.Options{}, func(t *testing.T, r *rig) {
		r.intercept(func(w http.ResponseWriter, _ *http.Request, _ seen) bool {
			w.Header().Set("Keep-Alive", "timeout=1, max=100")
			return false
		})
		r.mustCall()
		before := r.accepted.Load()
		time.Sleep(600 * time.Millisecond)
		r.mustCall()
		equal(t, "new connections", r.accepted.Load()-before, 1)
		r.expect("tools/call", 2)
	})
}

func TestUnusedConnectionIsClosedWithoutAnotherCall(t *testing.T) {
	r := newRig(t, lean, pool.Options{})
	r.intercept(func(w http.ResponseWriter, _ *http.Request, _ seen) bool {
		w.Header().Set("Keep-Alive", "timeout=1")
		return false
	})
	must(t, r.burst(5))
	eventually(t, "every connection to be closed", func() bool { return r.open.Load() == 0 })
	r.mustCall()
}

func TestCancellation(t *testing.T) {
	each(t, everyKind, pool.Options{}, func(t *testing.T, r *rig) {
		others := r.hold(r.ctx, 3)
		ctx, cancel := context.WithCancel(r.ctx)
		cancelled := r.hold(ctx, 1)
		cancel()
		is(t, cancelled()[0], context.Canceled)
		failed(t, cancelled()[0], 0, true)
		if r.kind.revision == modern && !r.kind.stdio {
			r.awaitLive(3)
			defer r.expect("notifications/cancelled", 0)
		} else {
			r.await("notifications/cancelled", 1)
			equal(t, "request id", r.saw("notifications/cancelled")[0].param("requestId"), r.saw("tools/call")[3].id)
		}
		close(r.release) // on a shared stream the cancelled call is answered too
		must(t, cmp.Or(others()...))
		must(t, r.burst(5))
		equal(t, "handshakes", r.handshakes(), 1)
	})
}

func TestAContextThatServesManyCallsEndsOnlyItsOwn(t *testing.T) {
	each(t, http1, pool.Options{}, func(t *testing.T, r *rig) {
		wornIn := func() (context.Context, context.CancelFunc) {
			ctx, cancel := context.WithCancel(r.ctx)
			for range 3 {
				must(t, echo(ctx, r.client, "echo", "again"))
			}
			return ctx, cancel
		}
		_, cancel := wornIn()
		stranger := r.hold(r.ctx, 1)
		cancel()
		r.release <- struct{}{}
		must(t, stranger()[0])

		ctx, cancel := wornIn()
		own := r.hold(ctx, 1)
		cancel()
		equal(t, "the call was cancelled", errors.Is(own()[0], context.Canceled), true)
	})
}

func TestMassCancellationJustBeforeShutdown(t *testing.T) {
	n := crowd
	for _, k := range []kind{lean, standard, stdio} {
		t.Run(k.name, func(t *testing.T) {
			r := newRig(t, k, pool.Options{})
			ctx, cancel := context.WithCancel(r.ctx)
			wait := r.hold(ctx, n)
			before := r.accepted.Load()
			cancel()
			must(t, r.pool.Shutdown(r.ctx))
			wait()
			r.awaitLive(0)
			r.expect("notifications/cancelled", n)
			atMost(t, "new connections", int(r.accepted.Load()-before), 100)
		})
	}
}

func TestExtraRepliesAreDropped(t *testing.T) {
	each(t, append(legacySSE, stdio), pool.Options{}, func(t *testing.T, r *rig) {
		r.mustCall()
		r.broadcast(envelope(r.saw("tools/call")[0].id, text("again")))
		r.broadcast(envelope(`"unknown"`, text("stray")))
		must(t, r.burst(10))
		r.expect("initialize", 1)
	})
}

func TestLargeMessages(t *testing.T) {
	each(t, withSessions, pool.Options{MaxMessageBytes: 1 << 17}, func(t *testing.T, r *rig) {
		_, err := say(r.ctx, r.client, "big", fmt.Sprint(1<<17), pool.Idempotent())
		failed(t, err, 0, true)
		equal(t, "names the limit", strings.Contains(err.Error(), "limit of 131072 bytes"), true)
		r.expect("tools/call", 1)
		r.mustCall()
	})
}

func TestRepliesLargerThanAnyBuffer(t *testing.T) {
	each(t, []kind{{name: "lean-events", events: true}, h2, legacySSE[0], stdio}, pool.Options{}, func(t *testing.T, r *rig) {
		out, err := r.client.Do(r.ctx, pool.Request{Method: "tools/call", Params: []byte(`{"name":"big","arguments":{"text":"600000"}}`)}, nil)
		must(t, err)
		equal(t, "bytes", strings.Count(string(out), "xxxxxxxxxx"), 60000)
		r.mustCall()
	})
}

func TestUnusualHTTP(t *testing.T) {
	each(t, bothWires, pool.Options{}, func(t *testing.T, r *rig) {
		elsewhere := newFake(t, lean)
		r.intercept(func(w http.ResponseWriter, req *http.Request, _ seen) bool {
			if req.URL.Path == "/mcp" {
				http.Redirect(w, req, "/mcp/", http.StatusTemporaryRedirect)
				return true
			}
			w.WriteHeader(http.StatusEarlyHints)
			w.Header().Set("Content-Security-Policy", strings.Repeat("x", 20000))
			w.Header().Set("Connection", "close")
			return false
		})
		r.mustCall()
		r.expect("tools/call", 2) // at each path

		r.handle("tools/call", func(w http.ResponseWriter, req *http.Request, _ seen) {
			http.Redirect(w, req, elsewhere.http.URL, http.StatusTemporaryRedirect)
		})
		failed(t, r.call(), 307, false)
		equal(t, "connections to another origin", elsewhere.accepted.Load(), 0)
	})
}

func TestUntrustedCertificate(t *testing.T) {
	each(t, []kind{{name: "lean", tls: true}, h2}, pool.Options{}, func(t *testing.T, r *rig) {
		s := r.server()
		s.TLS = nil
		must(t, r.pool.SetServer("up", s))
		err := r.call()
		failed(t, err, 0, false)
		equal(t, "names the cause", strings.Contains(err.Error(), "certificate"), true)
	})
}

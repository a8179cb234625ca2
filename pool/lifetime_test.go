package pool_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mcpquake/mcpquake/pool"
)

func TestEveryRevisionOnEveryTransport(t *testing.T) {
	kinds := slices.Clone(legacySSE)
	for _, revision := range []string{"2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25", modern} {
		kinds = append(kinds, lean.speaking(revision), standard.speaking(revision), stdio.speaking(revision))
	}
	each(t, kinds, pool.Options{}, func(t *testing.T, r *rig) {
		auto := r.server()
		auto.Protocol, auto.SSE = "auto", false
		must(t, r.pool.SetServer("up", auto))
		info, err := r.client.Info(r.ctx)
		must(t, err)
		equal(t, "revision", info.Protocol, r.kind.revision)
		equal(t, "server", info.Server.Name, "fake")
		equal(t, "capability", info.Capabilities.Resources.Subscribe, true)
		r.restart()
		must(t, r.burst(20))
		r.expect("server/discover", map[bool]int{false: 1, true: 2}[r.kind.stdio && r.kind.revision == modern])
		last := r.saw("tools/call")[19]
		if !r.kind.stdio && !r.kind.legacySSE {
			equal(t, "version header", last.header.Get("Mcp-Protocol-Version"), r.kind.revision)
			r.expect("GET", 0)
		}
		if r.kind.revision == modern {
			r.expect("initialize", 0)
			equal(t, "_meta", last.param(`_meta.io\.modelcontextprotocol/protocolVersion`), modern)
		}
	})
}

func TestPinnedRevision(t *testing.T) {
	each(t, []kind{lean, standard, stdio}, pool.Options{}, func(t *testing.T, r *rig) {
		s := r.server()
		s.Protocol = modern
		must(t, r.pool.SetServer("up", s))
		isA[*pool.TransportError](t, r.call())
		r.expect("initialize", 0)

		s.Protocol = "2025-03-26"
		must(t, r.pool.SetServer("up", s))
		info, err := r.client.Info(r.ctx)
		must(t, err)
		equal(t, "asked for", r.saw("initialize")[0].param("protocolVersion"), "2025-03-26")
		equal(t, "accepted", info.Protocol, "2025-11-25")
	})
}

func TestAutoDoesNotDowngradeOnA503(t *testing.T) {
	each(t, modernHTTP, pool.Options{}, func(t *testing.T, r *rig) {
		r.refuseNext("server/discover", http.StatusServiceUnavailable, "")
		s := r.server()
		s.Protocol = ""
		must(t, r.pool.SetServer("up", s))
		failed(t, r.call(), http.StatusServiceUnavailable, false)
		r.mustCall()
		r.expect("initialize", 0)
	})
}

func TestUsersAndTokensShareOneChild(t *testing.T) {
	each(t, []kind{stdio}, pool.Options{}, func(t *testing.T, r *rig) {
		for i := range 5 {
			r.pool.SetToken("up", "ann", fmt.Sprint("token-", i))
			r.mustCall()
			must(t, r.as(fmt.Sprint("user", i)))
		}
		r.pool.Revoke("up", "ann")
		is(t, r.call(), pool.ErrRevoked)
		must(t, r.as("bob"))
		equal(t, "children", r.accepted.Load(), 1)
	})
}

func TestUsersNeverShareASession(t *testing.T) {
	each(t, sessionsOverHTTP, pool.Options{}, func(t *testing.T, r *rig) {
		r.pool.SetToken("up", "cy", "same")
		r.pool.SetToken("up", "di", "same")
		sessions := map[string]bool{}
		for i, user := range []string{"ann", "bob", "cy", "di"} {
			must(t, r.as(user))
			sessions[r.saw("tools/call")[i].session] = true
		}
		equal(t, "sessions", len(sessions), 4)
	})
}

func TestRotationDrainsTheOldEntry(t *testing.T) {
	each(t, sessionsOverHTTP, pool.Options{}, func(t *testing.T, r *rig) {
		r.pool.SetToken("up", "ann", "old")
		wait := r.hold(r.ctx, 3)
		r.pool.SetToken("up", "ann", "old")
		r.mustCall()
		r.expect("initialize", 1)

		r.pool.SetToken("up", "ann", "new")
		r.mustCall()
		calls := r.saw("tools/call")
		equal(t, "token", calls[4].token, "new")
		equal(t, "same session", calls[4].session == calls[0].session, false)
		equal(t, "live sessions", r.live(), 2)
		close(r.release)
		must(t, cmp.Or(wait()...))
		r.awaitLive(1)
		r.mustCall()
		r.expect("initialize", 2)
	})
}

func TestDeleteUsesTheNewTokenIfTheOldIsRefused(t *testing.T) {
	each(t, bothWires, pool.Options{}, func(t *testing.T, r *rig) {
		r.pool.SetToken("up", "ann", "old")
		r.mustCall()
		r.acceptOnly(func() string { return "new" })
		r.pool.SetToken("up", "ann", "new")
		r.awaitLive(0)
	})
}

func TestDeleteOutlastsAnOutage(t *testing.T) {
	each(t, bothWires, pool.Options{}, func(t *testing.T, r *rig) {
		r.mustCall()
		r.resetting.Store(true)
		r.http.CloseClientConnections()
		r.pool.Revoke("up", "ann")
		eventually(t, "several tries", func() bool { return r.accepted.Load() > 5 })
		r.resetting.Store(false)
		r.awaitLive(0)
	})
}

func TestFirstCallsShareOneConnect(t *testing.T) {
	each(t, everyKind, pool.Options{}, func(t *testing.T, r *rig) {
		must(t, r.burst(50))
		equal(t, "handshakes", r.handshakes(), 1)
	})
}

// stall makes the server sit on a method until r.release is closed.
func (r *rig) stall(method string) {
	r.answerWith(func(m seen) string {
		if m.method == method {
			select {
			case <-r.release:
			case <-r.ctx.Done():
			}
		}
		return ""
	})
}

func TestClosingDuringConnectClosesWhatItMakes(t *testing.T) {
	each(t, withSessions, pool.Options{}, func(t *testing.T, r *rig) {
		r.stall("initialize")
		ctx, cancel := context.WithCancel(r.ctx)
		wait := launch(1, func(int) error { return echo(ctx, r.client, "echo", "") })
		r.await("initialize", 1)
		cancel()
		is(t, wait()[0], context.Canceled)
		r.pool.RemoveServer("up")
		equal(t, "sessions made", r.live() <= 1, true)
		close(r.release)
		r.awaitLive(0)
		r.expect("tools/call", 0)
	})
}

func TestInvalidationIsExact(t *testing.T) {
	each(t, bothWires, pool.Options{}, func(t *testing.T, r *rig) {
		touch := func(server, user string) error { return echo(r.ctx, r.pool.Client(server, user), "echo", "") }
		for _, id := range []string{"files", "files2", "files:x"} {
			must(t, r.pool.SetServer(id, r.server()))
			must(t, errors.Join(touch(id, "x"), touch(id, "y")))
		}
		r.pool.RemoveServer("files")
		r.awaitLive(4)
		is(t, touch("files", "x"), pool.ErrUnknownServer)
		r.pool.Revoke("files2", "x")
		r.awaitLive(3)
		is(t, touch("files2", "x"), pool.ErrRevoked)
		must(t, errors.Join(touch("files2", "y"), touch("files:x", "x"), touch("files:x", "y")))
		r.expect("initialize", 6)

		must(t, r.pool.SetServer("files:x", r.server()))
		r.awaitLive(1)
		r.pool.SetToken("files2", "x", "again")
		must(t, errors.Join(touch("files2", "x"), touch("files2", "y")))
		r.expect("initialize", 7)
	})
}

func TestEntriesAreBounded(t *testing.T) {
	each(t, bothWires, pool.Options{MaxEntries: 2}, func(t *testing.T, r *rig) {
		must(t, errors.Join(r.as("bob"), r.call(), r.as("cy")))
		r.awaitLive(2)
		equal(t, "evicted", r.saw("DELETE")[0].session, r.saw("tools/call")[0].session)

		wait := r.hold(r.ctx, 1)
		_, err := r.pool.Client("up", "cy").Subscribe(r.ctx, "file://a")
		must(t, err)
		is(t, r.as("di"), pool.ErrFull)
		close(r.release)
		must(t, wait()[0])
		must(t, r.as("di"))
		r.expect("initialize", 4)
	})
}

func TestTemporarySessions(t *testing.T) {
	each(t, bothWires, pool.Options{MaxEntries: 1, TemporarySessions: true}, func(t *testing.T, r *rig) {
		wait := r.hold(r.ctx, 1)
		must(t, errors.Join(r.as("bob"), r.as("bob")))
		r.awaitLive(1)
		r.expect("initialize", 3)
		equal(t, "fallbacks", r.pool.Stats().Fallbacks, 2)
		close(r.release)
		must(t, wait()[0])
	})
}

func TestCallsSucceedWhileEntriesCloseUnderThem(t *testing.T) {
	each(t, append(bothWires, h2), pool.Options{IdleTTL: time.Microsecond}, func(t *testing.T, r *rig) {
		must(t, cmp.Or(launch(8, func(i int) (err error) {
			for n := 0; n < 15 && err == nil; n++ {
				if i == 0 {
					r.pool.SetToken("up", "ann", fmt.Sprint("token", n))
				} else if i == 1 && !r.kind.tls {
					err = r.pool.SetServer("up", r.server())
				}
				err = cmp.Or(err, r.call())
			}
			return err
		})()...))
		must(t, r.pool.Shutdown(r.ctx))
		equal(t, "sessions left", r.live(), 0)
		r.expect("tools/call", 8*15)
	})
}

func TestShutdownDrains(t *testing.T) {
	each(t, everyKind, pool.Options{}, func(t *testing.T, r *rig) {
		wait := r.hold(r.ctx, 5)
		shutdowns := launch(2, func(int) error { return r.pool.Shutdown(r.ctx) })
		eventually(t, "new calls to be refused", func() bool { return errors.Is(r.call(), pool.ErrClosed) })
		is(t, r.pool.SetServer("other", r.server()), pool.ErrClosed)
		close(r.release)
		must(t, cmp.Or(wait()...))
		must(t, cmp.Or(shutdowns()...))
		r.awaitLive(0)
		eventually(t, "connections to close", func() bool { return r.open.Load() == 0 })
	})
}

func TestShutdownGivesUpWhenItsContextEnds(t *testing.T) {
	each(t, withSessions, pool.Options{}, func(t *testing.T, r *rig) {
		wait := r.hold(r.ctx, 5)
		ctx, cancel := context.WithCancel(r.ctx)
		cancel()
		is(t, r.pool.Shutdown(ctx), context.Canceled)
		for _, err := range wait() {
			is(t, err, pool.ErrClosed)
			failed(t, err, 0, true)
		}
		r.awaitLive(0)
		cancelled := map[string]bool{} // a cancellation whose answer is lost is sent again
		for _, m := range r.saw("notifications/cancelled") {
			cancelled[m.param("requestId")] = true
		}
		equal(t, "calls cancelled", len(cancelled), 5)
	})
}

func TestShutdownDoesNotSitOutAnOutage(t *testing.T) {
	each(t, bothWires, pool.Options{}, func(t *testing.T, r *rig) {
		for i := range 100 {
			must(t, r.as(fmt.Sprint(i)))
		}
		r.resetting.Store(true)
		r.http.CloseClientConnections()
		must(t, r.pool.Shutdown(r.ctx))
		atMost(t, "dials", int(r.accepted.Load()), 100)
	})
}

func TestConnectionsAreReused(t *testing.T) {
	each(t, streamable, pool.Options{}, func(t *testing.T, r *rig) {
		for i := range 60 {
			must(t, r.as(fmt.Sprint("user", i%6)))
		}
		atMost(t, "connections for 60 calls in a row", int(r.accepted.Load()), 12)
	})
}

func TestConnectionsAreReusedWhenRepliesEndLate(t *testing.T) {
	each(t, bothWires, pool.Options{}, func(t *testing.T, r *rig) {
		r.handle("tools/call", func(w http.ResponseWriter, _ *http.Request, m seen) {
			event(w, "data: "+envelope(m.id, text("hi"))+"\n\n")
			time.Sleep(time.Millisecond)
		})
		for range 100 {
			r.mustCall()
		}
		atMost(t, "connections for 100 calls in a row", int(r.accepted.Load()), 20)
	})
}

func TestRepliesThatNeverEndDoNotHoldCalls(t *testing.T) {
	each(t, append(bothWires, h2), pool.Options{}, func(t *testing.T, r *rig) {
		r.handle("tools/call", func(w http.ResponseWriter, req *http.Request, m seen) {
			event(w, "data: "+envelope(m.id, text("hi"))+"\n\n")
			<-req.Context().Done()
		})
		for range 10 {
			r.mustCall()
		}
		eventually(t, "their connections to be given up", func() bool { return r.open.Load() <= 1 })
	})
}

func TestCrowdInFlightKeepsItsConnections(t *testing.T) {
	each(t, []kind{{name: "lean", events: true}, standard, h2}, pool.Options{}, func(t *testing.T, r *rig) {
		wait := r.hold(r.ctx, crowd)
		close(r.release)
		must(t, cmp.Or(wait()...))
		must(t, r.burst(crowd))
		atMost(t, "connections", int(r.accepted.Load()), map[bool]int{false: crowd + crowd/10, true: crowd / 50}[r.kind.tls])
	})
}

func TestErrorsAreDistinctAndKeepTheSession(t *testing.T) {
	each(t, everyKind, pool.Options{}, func(t *testing.T, r *rig) {
		result, err := r.client.CallTool(r.ctx, "fail", nil)
		equal(t, "tool error", as[*pool.ToolError](t, err).Text, "out of paper")
		equal(t, "its result", result.IsError, true)

		_, err = r.client.CallTool(r.ctx, "refuse", nil)
		refusal := as[*pool.RPCError](t, err)
		equal(t, "code", refusal.Code, -32602)
		equal(t, "data", string(refusal.Data), `{"field":"x"}`)
		_, transport := errors.AsType[*pool.TransportError](err)
		equal(t, "also a transport error", transport, false)
		r.mustCall()
		equal(t, "handshakes", r.handshakes(), 1)
	})
}

func TestDo(t *testing.T) {
	each(t, []kind{lean, standard, stdio, lean.speaking(modern), stdio.speaking(modern)}, pool.Options{}, func(t *testing.T, r *rig) {
		params := "\n{\"name\": \"echo\",\r\n \"_meta\": {\"trace\": \"t1\"},\n \"arguments\": {\"text\": \"a\"}}\n"
		out, err := r.client.Do(r.ctx, pool.Request{Method: "tools/call", Params: []byte(params)}, []byte("kept "))
		must(t, err)
		equal(t, "result", string(out), "kept "+strings.TrimPrefix(text("a"), `"result":`))
		equal(t, "own _meta", r.saw("tools/call")[0].param("_meta.trace"), "t1")

		for _, bad := range []pool.Request{
			{}, {Method: `a"b`}, {Method: "initialize"}, {Method: "tools/call", Params: []byte(`[1]`)},
			{Method: "tools/call", Params: []byte(`{"a":`)}, {Method: "tools/call", Params: []byte(" ")},
		} {
			if _, err := r.client.Do(r.ctx, bad, nil); err == nil {
				t.Errorf("%+v was accepted", bad)
			}
		}
		r.expect("tools/call", 1)
	})
}

func TestBadSettingsAreRefused(t *testing.T) {
	const url = "http://127.0.0.1/mcp"
	for want, s := range map[string]pool.Server{
		"exactly one of Command": {},
		"exactly one of":         {URL: url, Command: []string{"x"}},
		"not of the form http":   {URL: "127.0.0.1/mcp?key=hunter2"},
		"port":                   {URL: "http://ann:hunter2@127.0.0.1:70000/"},
		"unknown protocol":       {URL: url, Protocol: "2025"},
		"no HTTP+SSE":            {URL: url, SSE: true, Protocol: modern},
		"KEY=VALUE":              {Command: []string{"x"}, Env: []string{"hunter2"}},
		"header X-Key":           {URL: url, Header: http.Header{"X-Key": {"hunter2\r\nX: y"}}},
		"header name":            {URL: url, Header: http.Header{"X-Key: hunter2": {""}}},
	} {
		if err := pool.New(pool.Options{}).SetServer("up", s); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %v, want an error with %q and no secret", err, want)
		}
	}
}

func TestStats(t *testing.T) {
	each(t, bothWires, pool.Options{MaxEntries: 1}, func(t *testing.T, r *rig) {
		must(t, errors.Join(r.as("bob"), r.call(), r.call()))
		r.awaitLive(1)
		r.restart()
		r.mustCall()
		wait := r.hold(r.ctx, 2)
		equal(t, "stats", r.pool.Stats(), pool.Stats{
			Hits: 4, Misses: 2, Handshakes: int64(r.handshakes()), Recoveries: 1, Evictions: 1, InFlight: 2, Entries: 1,
		})
		close(r.release)
		wait()
		equal(t, "in flight", r.pool.Stats().InFlight, 0)
	})
}

package pool_test

import (
	"cmp"
	"compress/gzip"
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/mcpquake/mcpquake/pool"
)

func TestToolsOwnErrorIsNotTakenForALostSession(t *testing.T) {
	each(t, slices.Concat(bothWires, legacySSE[:1], modernHTTP[:1]), pool.Options{}, func(t *testing.T, r *rig) {
		r.mustCall()
		for i, answer := range []struct {
			status int
			body   string
		}{
			{400, envelope("$id", `"error":{"code":-32000,"message":"the payment session has expired"}`)},
			{400, envelope("null", `"error":{"code":-32602,"message":"missing session id of the meeting"}`)},
			{400, "no such session: the meeting's"},
		} {
			r.refuseNext("tools/call", answer.status, answer.body)
			mentions(t, r.call(), "session")
			r.expect("tools/call", i+2)
		}
		equal(t, "sessions", r.events(pool.EventSessionOpened), 1)
		equal(t, "sessions lost", r.events(pool.EventSessionLost), 0)
	})
}

func TestRefusalsThatComeAndGoAreNoLostSession(t *testing.T) {
	refuse := respond(400, envelope("$id", `"error":{"code":-32000,"message":"the payment session has expired"}`))
	for name, alsoRefused := range map[string]func(r *rig, ping int64) bool{
		"a later ping is accepted": func(_ *rig, ping int64) bool { return ping < 3 },
		"another call is accepted": func(r *rig, ping int64) bool { return ping > 1 || r.call() == nil },
	} {
		t.Run(name, func(t *testing.T) {
			each(t, slices.Concat(bothWires, legacySSE[:1]), pool.Options{}, func(t *testing.T, r *rig) {
				r.mustCall()
				var pings, runs atomic.Int64
				r.intercept(func(w http.ResponseWriter, req *http.Request, m seen) bool {
					refused := m.param("name") == "pay" && runs.Add(1) > 0 || m.method == "ping" && alsoRefused(r, pings.Add(1))
					if refused {
						refuse(w, req, m)
					}
					return refused
				})
				mentions(t, echo(r.ctx, r.client, "pay", "hi"), "payment")
				equal(t, "runs", runs.Load(), 1)
				equal(t, "sessions lost", r.events(pool.EventSessionLost), 0)
			})
		})
	}
}

func TestLostSessionIsRenewedHoweverItIsRefused(t *testing.T) {
	each(t, bothWires, pool.Options{}, func(t *testing.T, r *rig) {
		for i, status := range []int{400, 404} {
			r.mustCall()
			stale := fmt.Sprint("s", i+1)
			r.intercept(func(w http.ResponseWriter, req *http.Request, m seen) bool {
				if m.session == stale {
					respond(status, envelope("$id", `"error":{"code":-32602,"message":"unknown session"}`))(w, req, m)
				}
				return m.session == stale
			})
			r.mustCall()
			r.expect("initialize", i+2)
			equal(t, "400s forgiven", r.events(pool.EventWrongStatus), 1)
		}
	})
}

func TestCallThatWaitsToResumeEndsWithItsSession(t *testing.T) {
	each(t, append(bothWires, h2), pool.Options{}, func(t *testing.T, r *rig) {
		primed := make(chan struct{})
		r.handleNext("tools/call", func(w http.ResponseWriter, _ *http.Request, _ seen) {
			event(w, "id: 1\nretry: 3600000\ndata:\n\n")
			close(primed)
		})
		wait := launch(1, func(int) error { return r.call() })
		<-primed
		r.forget()
		r.mustCall()
		failed(t, wait()[0], 0, true)
		r.expect("GET", 0)
	})
}

func TestToolThatAbortsItsConnectionFailsNobodyElse(t *testing.T) {
	each(t, slices.Concat(bothWires, []kind{h2, legacySSE[0], modernHTTP[0]}), pool.Options{}, func(t *testing.T, r *rig) {
		var aborted atomic.Int64
		r.intercept(func(w http.ResponseWriter, req *http.Request, m seen) bool {
			if m.param("name") == "abort" {
				aborted.Add(1)
				drop(w, req, m)
			}
			return false
		})
		ctx, cancel := context.WithCancel(r.ctx)
		defer launch(4, func(int) error {
			for ctx.Err() == nil {
				_ = echo(ctx, r.client, "abort", "")
			}
			return nil
		})()
		defer cancel()
		for range 8 {
			since := aborted.Load()
			eventually(t, "more aborts", func() bool { return aborted.Load() >= since+3 })
			must(t, r.as("bob"))
		}
		equal(t, "outages", r.events(pool.EventServerDown), 0)
	})
}

func TestCompressedRepliesAreRead(t *testing.T) {
	each(t, http1, pool.Options{MaxMessageBytes: 4000}, func(t *testing.T, r *rig) {
		r.handle("tools/call", func(w http.ResponseWriter, req *http.Request, m seen) {
			w.Header().Set("Content-Encoding", m.param("name"))
			z, reply := gzip.NewWriter(w), envelope(m.id, text(m.param("arguments.text")))
			if !r.kind.events {
				_, _ = io.WriteString(z, reply)
				z.Close()
				return
			}
			w.Header().Set("Content-Type", "text/event-stream")
			_, _ = io.WriteString(z, "data: "+reply+"\n\n")
			z.Flush()
			w.(http.Flusher).Flush()
			<-req.Context().Done() // the reply is read before its stream ends
		})
		must(t, echo(r.ctx, r.client, "gzip", "hi"))
		mentions(t, echo(r.ctx, r.client, "gzip", strings.Repeat("x", 5000)), "limit of 4000 bytes")
		mentions(t, echo(r.ctx, r.client, "br", "hi"), `Content-Encoding is "br"`)

		s := r.server()
		s.Header = http.Header{"Accept-Encoding": {"br, gzip;q=0.8"}}
		must(t, r.pool.SetServer("up", s))
		must(t, echo(r.ctx, r.client, "gzip", "hi"))
		calls := r.saw("tools/call")
		equal(t, "offered by default", calls[0].header.Get("Accept-Encoding"), "")
		equal(t, "offered when asked", calls[3].header.Get("Accept-Encoding"), "gzip;q=0.8")
	})
}

func TestOnlyAPermanentRedirectIsRemembered(t *testing.T) {
	t.Parallel()
	for status, want := range map[int]int64{307: 4, 308: 1} {
		r := newRig(t, lean, pool.Options{})
		r.intercept(func(w http.ResponseWriter, req *http.Request, _ seen) bool {
			if req.URL.Path == "/mcp" {
				http.Redirect(w, req, "/moved", status)
			}
			return req.URL.Path == "/mcp"
		})
		r.mustCall()
		r.mustCall()
		equal(t, fmt.Sprint("redirects of ", status), r.events(pool.EventRedirected), want)
	}
}

func TestIDIsMatchedHoweverItsNumberIsWritten(t *testing.T) {
	each(t, bothWires, pool.Options{}, func(t *testing.T, r *rig) {
		for _, id := range []string{"$id.0", "$id0e-1"} {
			r.refuseNext("tools/call", 200, envelope(id, text("hi")))
			r.mustCall()
		}
		r.refuseNext("tools/call", 200, envelope("$id.5", text("hi")))
		failed(t, r.call(), 200, true)
	})
}

func TestServerThatAsksToBePolledIsPolledUntilItAnswers(t *testing.T) {
	each(t, bothWires, pool.Options{}, func(_ *testing.T, r *rig) {
		r.intercept(func(w http.ResponseWriter, req *http.Request, m seen) bool {
			switch {
			case m.method == "tools/call":
				event(w, "id: "+m.id+"\nretry: 1\ndata:\n\n")
			case m.method == "GET" && r.count("GET") < 12:
				event(w, ": not yet\n\n")
			case m.method == "GET":
				event(w, "data: "+envelope(req.Header.Get("Last-Event-Id"), text("hi"))+"\n\n")
			}
			return m.method == "tools/call" || m.method == "GET"
		})
		r.mustCall()
		r.expect("tools/call", 1)
	})
}

func TestMissingScopeIsNamed(t *testing.T) {
	each(t, bothWires, pool.Options{}, func(t *testing.T, r *rig) {
		const challenge = `Bearer error="insufficient_scope", scope="orders:read orders:write"`
		for _, method := range []string{"initialize", "tools/call"} {
			r.handleNext(method, func(w http.ResponseWriter, _ *http.Request, _ seen) {
				w.Header().Set("WWW-Authenticate", challenge)
				http.Error(w, "no", http.StatusForbidden)
			})
			err := r.call()
			mentions(t, err, `needs the scope "orders:read orders:write"`)
			equal(t, "challenge", as[*pool.TransportError](t, err).Challenge, challenge)
		}
	})
}

// routeByRegion refuses a call without its header as a balancer would: with no JSON-RPC error.
func (f *fake) routeByRegion() {
	f.intercept(func(w http.ResponseWriter, req *http.Request, m seen) bool {
		unrouted := m.method == "tools/call" && req.Header.Get("Mcp-Param-Region") == ""
		if unrouted {
			http.Error(w, "no backend", http.StatusBadRequest)
		}
		return unrouted
	})
}

func inRegion(ctx context.Context, c *pool.Client) error {
	_, err := c.CallTool(ctx, "echo", map[string]string{"region": "north"})
	return err
}

func TestMarkedArgumentsAreInTheFirstCallOfEachUser(t *testing.T) {
	each(t, modernHTTP, pool.Options{}, func(t *testing.T, r *rig) {
		r.routeByRegion()
		for _, user := range []string{"ann", "bob", "cy"} {
			must(t, inRegion(r.ctx, r.pool.Client("up", user)))
		}
		r.expect("tools/call", 3)
		r.expect("tools/list", 2) // one walk, of two pages
	})
}

func TestMarkedArgumentsAreLearnedAgain(t *testing.T) {
	each(t, modernHTTP[:1], pool.Options{}, func(t *testing.T, r *rig) {
		r.answerWith(func(m seen) string {
			return map[string]string{"tools/list": `"result":{"tools":[{"name":"echo"}]}`}[m.method]
		})
		r.mustCall()
		r.override.Store(nil) // the schema changes
		must(t, inRegion(r.ctx, r.client))
		r.expect("tools/call", 3)

		must(t, r.pool.SetServer("up", r.server()))
		r.routeByRegion()
		r.answerWith(func(m seen) string {
			return map[string]string{"tools/list": `"error":{"code":-32603,"message":"busy"}`}[m.method]
		})
		failed(t, inRegion(r.ctx, r.client), 400, false)
		r.override.Store(nil)
		must(t, inRegion(r.ctx, r.client))
	})
}

func TestPoolsThatShareACacheMakeOneRequestACall(t *testing.T) {
	each(t, []kind{modernHTTP[0], stdio.speaking(modern)}, pool.Options{}, func(t *testing.T, r *rig) {
		s := r.server()
		s.Protocol, s.Cache = "auto", new(pool.Cache)
		fresh := func() *pool.Client { return newPool(t, pool.Options{}, s).Client("up", "") }
		must(t, inRegion(r.ctx, fresh()))
		before := r.count("server/discover", "tools/list")
		c := fresh()
		must(t, inRegion(r.ctx, c))
		equal(t, "requests beside the call", r.count("server/discover", "tools/list"), before)
		info, err := c.Info(r.ctx)
		must(t, err)
		equal(t, "server", info.Server.Name, "fake")
		if !r.kind.stdio {
			r.with(func() { r.revision = "2025-11-25" })
			must(t, inRegion(r.ctx, fresh()))
		}
	})
}

func TestUnknownResultTypeIsAnError(t *testing.T) {
	each(t, []kind{modernHTTP[0], stdio.speaking(modern)}, pool.Options{}, func(t *testing.T, r *rig) {
		r.answerWith(func(m seen) string {
			return map[string]string{"tools/call": `"result":{"resultType":"later"}`}[m.method]
		})
		err := r.call()
		failed(t, err, 0, true)
		mentions(t, err, `"later"`)
		own := `{"name":"echo","_meta":{"io.modelcontextprotocol/clientCapabilities":{"extensions":{"example.com/later":{}}}}}`
		_, err = r.client.Do(r.ctx, pool.Request{Method: "tools/call", Params: []byte(own)}, nil)
		must(t, err)
	})
}

// makeTask answers each call with a task, whose polls get the given members in turn, and then the last again.
func (f *fake) makeTask(states ...string) {
	var polls atomic.Int64
	f.answerWith(func(m seen) string {
		switch m.method {
		case "tools/call":
			return `"result":{"resultType":"task","taskId":"t7","status":"working","pollIntervalMs":1}`
		case "tasks/get":
			return `"result":{"resultType":"complete","taskId":"t7","pollIntervalMs":1,` + states[min(int(polls.Add(1)), len(states))-1] + `}`
		case "tasks/update", "tasks/cancel":
			return `"result":{"resultType":"complete"}`
		}
		return ""
	})
}

func TestTaskIsFollowedToItsEnd(t *testing.T) {
	each(t, []kind{modernHTTP[0], stdio.speaking(modern)}, pool.Options{Tasks: true, Handlers: helpful}, func(t *testing.T, r *rig) {
		const asking = `"status":"input_required","inputRequests":{"who":{` + askName + `}}`
		r.makeTask(`"status":"working"`, asking, asking, `"status":"completed",`+text("hi"))
		r.refuseNext("tasks/get", 503, "")
		r.mustCall()
		r.expect("tools/call", 1)
		r.expect("tasks/update", 1)
		update := r.saw("tasks/update")[0]
		equal(t, "answer", update.param("inputResponses.who.content.answer"), "re name?")
		equal(t, "declared", update.param(`_meta.io\.modelcontextprotocol/clientCapabilities.extensions`), `{"io.modelcontextprotocol/tasks":{}}`)

		r.makeTask(`"status":"completed","result":{"content":[],"isError":true}`)
		isA[*pool.ToolError](t, r.call())
		r.makeTask(`"status":"failed","error":{"code":-32050,"message":"no"}`)
		equal(t, "code", as[*pool.RPCError](t, r.call()).Code, -32050)
		r.makeTask(`"status":"cancelled"`)
		mentions(t, r.call(), `"cancelled"`)
		r.expect("tasks/cancel", 0)

		r.makeTask(`"status":"working"`)
		ctx, cancel := context.WithCancel(r.ctx)
		polls, wait := r.count("tasks/get"), launch(1, func(int) error { return echo(ctx, r.client, "echo", "") })
		r.await("tasks/get", polls+1)
		cancel()
		failed(t, wait()[0], 0, true)
		r.await("tasks/cancel", 1)
	})
}

func TestEachSessionKeepsItsOwnCookies(t *testing.T) {
	each(t, slices.Concat(bothWires, legacySSE[:1]), pool.Options{}, func(t *testing.T, r *rig) {
		s := r.server()
		s.Header = http.Header{"Cookie": {"fixed=1"}}
		must(t, r.pool.SetServer("up", s))
		var issued atomic.Int64
		r.intercept(func(w http.ResponseWriter, req *http.Request, _ seen) bool {
			if _, err := req.Cookie("node"); err != nil {
				w.Header().Add("Set-Cookie", "elsewhere=1; Path=/other")
				w.Header().Add("Set-Cookie", fmt.Sprintf("node=%d; Path=/", issued.Add(1)))
			}
			return false
		})
		must(t, cmp.Or(r.call(), r.as("bob"), r.call()))
		for i, node := range []string{"1", "2", "1"} {
			equal(t, "cookies", r.saw("tools/call")[i].header.Get("Cookie"), "fixed=1; node="+node)
		}
		r.restart()
		r.mustCall()
		equal(t, "sessions that began without a cookie", issued.Load(), 3)
	})
}

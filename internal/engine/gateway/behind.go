package gateway

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tidwall/gjson"

	"github.com/mcpquake/mcpquake/analysis"
	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/internal/engine/driver"
	"github.com/mcpquake/mcpquake/internal/engine/play"
	"github.com/mcpquake/mcpquake/internal/engine/subject"
	"github.com/mcpquake/mcpquake/internal/engine/upstream"
	"github.com/mcpquake/mcpquake/results/journal"
	"github.com/mcpquake/mcpquake/targets/tap"
)

// TapFunc puts a tap before a server, and says how to reach the server through it.
type TapFunc func(*upstream.Set, *upstream.Server, tap.Options) (*tap.Tap, driver.Server, error)

// Behind is the built-in servers of a gateway whose front is probed as any server is. It implements upstream.Gateway.
type Behind struct {
	// Front is the scenario in which the gateway is the one server.
	Front *scenario.Scenario

	servers *upstream.Set
	taps    []*tap.Tap
	filler  *subject.Filler
	// reached has the session on which each call of the histories arrived, until that is asked for.
	reached sync.Map
}

// Unprobed says why a gateway's front cannot be probed as a server, or is "".
func Unprobed(audit *scenario.Audit) string {
	switch {
	case audit.Subject.URL == "" && audit.SetupCmd != "":
		return "each client of a stdio front starts a process of its own, which --setup-cmd cannot reach"
	case strings.Contains(audit.Subject.TokenCmd, upstream.PortPlaceholder):
		return "its tokens come from one process of it, and the probes start many"
	}
	return ""
}

// StandBehind starts the servers. The caller closes them.
func StandBehind(ctx context.Context, sc *scenario.Scenario, tapped TapFunc) (_ *Behind, err error) {
	b := new(Behind)
	if b.servers, err = upstream.Open(ctx, sc, upstream.Options{ForeignClient: true}); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			err = b.servers.Scrubbed(errors.Join(err, b.Close()))
		}
	}()
	var through []driver.Server
	for _, u := range b.servers.Servers {
		wire, server, err := tapped(b.servers, u, tap.Options{Record: b.see, Marker: play.Markers})
		if err != nil {
			return nil, err
		}
		b.taps, through = append(b.taps, wire), append(through, server)
	}
	if b.filler, err = subject.NewFiller(b.servers, through); err != nil {
		return nil, err
	}
	// An HTTP front gets its port anew for each copy.
	front, port := sc.Audit.Subject, upstream.PortPlaceholder
	if front.URL == "" {
		port = "0"
		err = b.Configure(port)
	}
	fill := b.filler.For(port)
	upstream.Fill(&front, fill)
	front.TokenCmd = fill(front.TokenCmd)
	b.Front = sc.AtFront(front)
	return b, err
}

func (b *Behind) see(e journal.Event) {
	if e.Kind == journal.Request && e.Call != 0 {
		b.reached.Store(e.Call, e.Session)
	}
}

// SessionOf implements upstream.Gateway.
func (b *Behind) SessionOf(call int64) int64 {
	found, _ := b.reached.LoadAndDelete(call)
	session, _ := found.(int64)
	return session
}

// PerCall implements upstream.Gateway.
func (b *Behind) PerCall() bool { return b.servers.Scenario.Audit.Policy == string(analysis.PerCall) }

// Spawns implements upstream.Gateway.
func (b *Behind) Spawns() bool { return b.servers.Servers[0].Stdio() }

// Configure implements upstream.Gateway.
func (b *Behind) Configure(port string) error { return b.filler.WriteConfig(port) }

// SetUp implements upstream.Gateway.
func (b *Behind) SetUp(ctx context.Context, port string) error {
	audit := b.servers.Scenario.Audit
	if audit.SetupCmd == "" {
		return nil
	}
	return b.servers.SetUp(ctx, b.filler.For(port)(audit.SetupCmd), audit.Subject.Dir)
}

// Calls implements upstream.Gateway: a quick call, one that is slow enough to interrupt, and one whose reply can be made large.
func (b *Behind) Calls(listed []gjson.Result) (calls []scenario.Operation) {
	tools := described(listed)
	for _, call := range [][2]string{{"echo", `{"message":"{{id}}"}`}, {"wait", `{"message":"{{id}}","ms":250}`}, {"bytes", `{"n":1000}`}} {
		if name := b.servers.Servers[0].FindTool(tools, call[0]); name != "" {
			calls = append(calls, scenario.Operation{Tool: name, Args: json.RawMessage(call[1]), Weight: 1})
		}
	}
	return calls
}

// Silent implements upstream.Gateway.
func (b *Behind) Silent(listed []gjson.Result, length time.Duration) scenario.Operation {
	return scenario.Operation{Tool: b.servers.Servers[0].FindTool(described(listed), "wait"), Args: fmt.Appendf(nil, `{"ms":%d}`, length.Milliseconds())}
}

// Upsets implements upstream.Gateway. They are among the faults of the load, so --fault chooses them too.
func (b *Behind) Upsets() []string {
	kinds, asked := []string{"kill", "expire-session", "reset"}, b.servers.Scenario.Faults
	if b.servers.Servers[0].Stdio() {
		kinds = kinds[:1]
	}
	return slices.DeleteFunc(kinds, func(kind string) bool {
		return asked != nil && !slices.ContainsFunc(asked, func(f scenario.Fault) bool { return f.Kind == kind })
	})
}

// Upset implements upstream.Gateway, on the first server.
func (b *Behind) Upset(ctx context.Context, kind string) error {
	server, wire := b.servers.Servers[0], b.taps[0]
	switch kind {
	case "expire-session":
		wire.Expire(true)
	case journal.Linger:
		wire.Linger(ctx.Done())
	case "reset":
		wire.Reset(1)
	case "kill":
		process := server.Process(ctx, wire)
		if _, err := process.Kill(ctx); err != nil || server.Stdio() {
			return err
		}
		wire.Forget()
		play.Pause(ctx, 100*time.Millisecond)
		return process.Start(ctx)
	default:
		return fmt.Errorf("%.40q cannot strike behind a gateway", kind)
	}
	return nil
}

// Close ends the servers.
func (b *Behind) Close() error {
	for _, wire := range b.taps {
		wire.Close()
	}
	return b.servers.Close()
}

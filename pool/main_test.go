package pool_test

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"go.uber.org/goleak"

	"github.com/mcpquake/mcpquake/pool"
)

const (
	modern = "2026-07-28"
	// patience bounds what should happen at once, on a machine that may be very busy.
	patience = 60 * time.Second
)

// crowd is how many callers the tests of a mass of them have.
var crowd = map[bool]int{false: 300, true: 2000}[thorough]

// roles are the programs that this binary can be, as a child of a test.
var roles = map[string]func(argument string) error{"relay": relay}

func role(name, argument string) []string {
	return []string{"POOL_TEST_ROLE=" + name, "POOL_TEST_ARGUMENT=" + argument, "GORACE=atexit_sleep_ms=0"}
}

func TestMain(m *testing.M) {
	if play := roles[os.Getenv("POOL_TEST_ROLE")]; play != nil {
		if err := play(os.Getenv("POOL_TEST_ARGUMENT")); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		os.Exit(0)
	}
	_ = flag.Set("test.parallel", "16") // most tests wait rather than work
	goleak.VerifyTestMain(m)
}

// relay joins its stdin and stdout to a fake server.
func relay(address string) error {
	c, err := net.Dial("tcp", address)
	if err != nil {
		return err
	}
	fmt.Fprintln(c, os.Getpid())
	go func() {
		_, _ = io.Copy(c, os.Stdin)
		_ = c.(*net.TCPConn).CloseWrite()
	}()
	_, err = io.Copy(os.Stdout, c)
	return err
}

// kind is a way of reaching a server.
type kind struct {
	name                                    string
	stdio, legacySSE, standard, tls, events bool
	revision                                string
}

func (k kind) protocol() string { return cmp.Or(k.revision, "2025-11-25") }

func (k kind) speaking(revision string) kind {
	k.name, k.revision = k.name+"@"+revision, revision
	return k
}

var (
	lean     = kind{name: "lean"}
	standard = kind{name: "nethttp", standard: true}
	h2       = kind{name: "h2", standard: true, tls: true, events: true}
	stdio    = kind{name: "stdio", stdio: true}

	bothWires  = []kind{lean, standard}
	http1      = some(3, lean, standard, kind{name: "lean-tls-events", tls: true, events: true, revision: "2025-03-26"}, kind{name: "nethttp-events", standard: true, events: true, revision: "2025-06-18"})
	streamable = slices.Concat(some(2, http1...), []kind{h2})
	legacySSE  = some(1, kind{name: "lean-sse", legacySSE: true, revision: "2024-11-05"}, kind{name: "nethttp-sse", legacySSE: true, standard: true, revision: "2024-11-05"})
	modernHTTP = some(2, lean.speaking(modern), h2.speaking(modern), standard.speaking(modern))

	sessionsOverHTTP = slices.Concat(streamable, legacySSE)
	withSessions     = slices.Concat(sessionsOverHTTP, []kind{stdio})
	everyKind        = slices.Concat(withSessions, modernHTTP, []kind{stdio.speaking(modern)})
)

// some returns the first n, or all for a thorough run.
func some[T any](n int, all ...T) []T {
	if thorough {
		return all
	}
	return all[:n:n]
}

// rig is a pool with one fake server, "up", and a client of it.
type rig struct {
	*fake
	pool   *pool.Pool
	client *pool.Client
	ctx    context.Context
}

func each(t *testing.T, kinds []kind, opts pool.Options, test func(*testing.T, *rig)) {
	t.Parallel()
	for _, k := range kinds {
		t.Run(k.name, func(t *testing.T) {
			t.Parallel()
			test(t, newRig(t, k, opts))
		})
	}
}

func newRig(t testing.TB, k kind, opts pool.Options) *rig {
	f := newFake(t, k)
	p := newPool(t, opts, f.server())
	return &rig{fake: f, pool: p, client: p.Client("up", "ann"), ctx: patient(t)}
}

func newPool(t testing.TB, opts pool.Options, s pool.Server) *pool.Pool {
	p := pool.New(opts)
	must(t, p.SetServer("up", s))
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		if t.Failed() {
			cancel()
		}
		if err := p.Shutdown(ctx); err != nil && !t.Failed() {
			t.Errorf("Shutdown: %v", err)
		}
	})
	return p
}

func patient(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return ctx
}

func say(ctx context.Context, c *pool.Client, tool, argument string, opts ...pool.CallOption) (string, error) {
	result, err := c.CallTool(ctx, tool, map[string]string{"text": argument}, opts...)
	if err != nil {
		return "", err
	}
	return result.Content[0].(mcp.TextContent).Text, nil
}

// echo fails unless the call gets its own argument back.
func echo(ctx context.Context, c *pool.Client, tool, argument string) error {
	got, err := say(ctx, c, tool, argument)
	if err == nil && got != argument {
		return fmt.Errorf("sent %q, got %q", argument, got)
	}
	return err
}

func (r *rig) call() error { return echo(r.ctx, r.client, "echo", "hi") }

func (r *rig) mustCall() {
	r.t.Helper()
	must(r.t, r.call())
}

func (r *rig) events(kind pool.EventKind) int64 { return r.pool.ServerStats()["up"].Events[kind] }

func (r *rig) as(user string) error { return echo(r.ctx, r.pool.Client("up", user), "echo", user) }

// launch starts n calls, and returns a function that waits for their errors.
func launch(n int, call func(i int) error) func() []error {
	errs := make([]error, n)
	var calls sync.WaitGroup
	for i := range n {
		calls.Go(func() { errs[i] = call(i) })
	}
	return func() []error { calls.Wait(); return errs }
}

func (r *rig) burst(n int) error {
	return cmp.Or(launch(n, func(i int) error { return echo(r.ctx, r.client, "echo", strconv.Itoa(i)) })()...)
}

// hold puts n calls of "wait" in flight, and returns when the server has them all.
func (r *rig) hold(ctx context.Context, n int) func() []error {
	r.t.Helper()
	before := r.count("tools/call")
	wait := launch(n, func(i int) error { return echo(ctx, r.client, "wait", strconv.Itoa(i)) })
	r.await("tools/call", before+n)
	return wait
}

// restart loses the sessions and, where the pool can see that by itself, waits until it has.
func (r *rig) restart() {
	if !r.kind.stdio && !r.kind.legacySSE {
		r.forget()
		return
	}
	wait := r.hold(r.ctx, 1)
	r.forget()
	wait()
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func atMost(t testing.TB, what string, got, limit int) {
	t.Helper()
	if got > limit {
		t.Fatalf("%s: got %d, want at most %d", what, got, limit)
	}
}

func is(t testing.TB, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got error %v, want %v", err, want)
	}
}

func mentions(t testing.TB, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Fatalf("got error %v, want one with %q", err, want)
	}
}

func as[E error](t testing.TB, err error) E {
	t.Helper()
	found, ok := errors.AsType[E](err)
	if !ok {
		t.Fatalf("got error %v (%[1]T), want a %T", err, found)
	}
	return found
}

func isA[E error](t testing.TB, err error) {
	t.Helper()
	_ = as[E](t, err)
}

// failed checks a transport error that is not the test's own deadline.
func failed(t testing.TB, err error, status int, mayHaveRun bool) {
	t.Helper()
	if e := as[*pool.TransportError](t, err); e.Status != status || e.MayHaveRun != mayHaveRun || errors.Is(err, context.DeadlineExceeded) {
		t.Fatalf("got %q with status %d, want status %d and MayHaveRun %t", e, e.Status, status, mayHaveRun)
	}
}

func eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline, pause := time.Now().Add(patience), time.Millisecond; !done(); pause = min(2*pause, 50*time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("still waiting for %s", what)
		}
		time.Sleep(pause)
	}
}

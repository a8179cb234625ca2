package pool_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/mcpquake/mcpquake/pool"
)

// behind runs the fake's child from a shell script, as "$0", in a folder that it returns.
func (r *rig) behind(script string) string {
	s := r.server()
	program, err := filepath.Abs(s.Command[0])
	must(r.t, err)
	s.Command, s.Dir = []string{"sh", "-c", script, program}, r.t.TempDir()
	must(r.t, r.pool.SetServer("up", s))
	return s.Dir
}

// state is a process's letter in /proc, or "" if it is gone.
func state(pid int) string {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return ""
	}
	return string(stat[bytes.LastIndexByte(stat, ')')+2])
}

// awaitDead allows a zombie, since an orphan is for init to reap.
func awaitDead(t *testing.T, dir, file string) {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(dir, file))
	must(t, err)
	pid, err := strconv.Atoi(strings.TrimSpace(string(data)))
	must(t, err)
	eventually(t, file+" to die", func() bool { return state(pid) == "" || state(pid) == "Z" })
}

func (r *rig) firstChild() (pid int) {
	r.with(func() { pid = r.pids[0] })
	return pid
}

func TestDeadChildIsNoticedReapedAndReplacedOnce(t *testing.T) {
	each(t, []kind{stdio}, pool.Options{}, func(t *testing.T, r *rig) {
		dir := r.behind(`sleep 300 & echo $! >>grandchild; echo out of memory >&2; exec "$0"`)
		wait := r.hold(r.ctx, 10)
		r.forget()
		for _, err := range wait() {
			failed(t, err, 0, true)
			if text := err.Error(); !strings.Contains(text, "signal: killed") || !strings.Contains(text, "out of memory") {
				t.Fatalf("%q lacks the exit status or the stderr", text)
			}
		}
		equal(t, "state of the child", state(r.firstChild()), "")
		awaitDead(t, dir, "grandchild")
		must(t, r.burst(50))
		equal(t, "children", r.accepted.Load(), 2)
	})
}

func TestShutdownEndsAStubbornTree(t *testing.T) {
	each(t, []kind{stdio}, pool.Options{}, func(t *testing.T, r *rig) {
		dir := r.behind(`echo $$ >wrapper; trap '' TERM; sleep 300 & echo $! >grandchild
			setsid sleep 300 & echo $! >detached; "$0"; exec sleep 300`)
		r.mustCall()
		must(t, r.pool.Shutdown(r.ctx))
		for _, file := range []string{"wrapper", "grandchild", "detached"} {
			awaitDead(t, dir, file)
		}
	})
}

func TestShutdownClosesStdinThenTerminates(t *testing.T) {
	each(t, []kind{stdio}, pool.Options{}, func(t *testing.T, r *rig) {
		dir := r.behind(`trap 'signal=term' TERM; "$0"; (trap '' TERM; cat); echo eof >>log
			[ "$signal" ] || { sleep 300 & wait; }; echo $signal >>log`)
		r.mustCall()
		start := time.Now()
		must(t, r.pool.Shutdown(r.ctx))
		equal(t, "had a second before SIGTERM", time.Since(start) >= time.Second, true)
		log, err := os.ReadFile(filepath.Join(dir, "log"))
		must(t, err)
		equal(t, "what the child saw", string(log), "eof\nterm\n")
	})
}

func TestEachChildsExitIsReported(t *testing.T) {
	each(t, []kind{stdio}, pool.Options{}, func(t *testing.T, r *rig) {
		exits := make(chan pool.Exit, 2)
		s := r.server()
		s.Command, s.OnExit = []string{"sh", "-c", `echo "key $KEY" >&2; exec "$0"`, os.Args[0]}, func(e pool.Exit) { exits <- e }
		must(t, r.pool.SetServer("up", s))
		must(t, r.pool.SetUser("up", "ann", pool.User{Env: []string{"KEY=ann-secret"}}))
		r.restart()
		eventually(t, "the report", func() bool { return len(exits) == 1 })
		equal(t, "a crash", <-exits, pool.Exit{PID: r.firstChild(), Status: "signal: killed", Stderr: "key [redacted]\n"})
		r.mustCall()
		must(t, r.pool.Shutdown(r.ctx))
		equal(t, "the second was asked to end", (<-exits).Asked, true)
	})
}

func TestUserWithAnEnvironmentHasAChildOfTheirOwn(t *testing.T) {
	each(t, []kind{stdio}, pool.Options{}, func(t *testing.T, r *rig) {
		dir := r.behind(`echo "[$KEY]" >>keys; exec "$0"`)
		r.mustCall()
		for _, key := range []string{"one", "one", "two"} {
			must(t, r.pool.SetUser("up", "ann", pool.User{Env: []string{"KEY=" + key}}))
			r.mustCall()
			must(t, r.as("bob"))
		}
		r.awaitLive(2)
		r.pool.Forget("up", "ann")
		r.awaitLive(1)
		r.mustCall()
		keys, err := os.ReadFile(filepath.Join(dir, "keys"))
		must(t, err)
		equal(t, "the children's keys", string(keys), "[]\n[one]\n[two]\n")
		mentions(t, r.pool.SetUser("up", "", pool.User{Env: []string{"KEY=all"}}), "all users share")
	})
}

func TestChildThatDiesOfTheProbeIsForgiven(t *testing.T) {
	each(t, []kind{stdio}, pool.Options{}, func(t *testing.T, r *rig) {
		s := r.server()
		s.Command, s.Dir, s.Protocol = []string{"sh", "-c", `[ -e once ] || { touch once; read line; exit 1; }; exec "$0"`, os.Args[0]}, t.TempDir(), ""
		must(t, r.pool.SetServer("up", s))
		r.mustCall()
		equal(t, "events", r.events(pool.EventProbeIgnored), 1)
	})
}

func TestNoisyChild(t *testing.T) {
	each(t, []kind{stdio}, pool.Options{}, func(t *testing.T, r *rig) {
		r.behind(`echo 'Server v1 ready'; echo; echo '{"level":"info"}'; head -c 4000000 /dev/zero >&2; exec "$0"`)
		wait := r.hold(r.ctx, 1)
		r.broadcast(`{"id":` + r.saw("tools/call")[0].id + `,"result":"a log line"}`)
		close(r.release)
		must(t, wait()[0])
		equal(t, "stray lines", r.events(pool.EventStrayOutput), 3)
	})
}

func TestChildThatCannotServe(t *testing.T) {
	t.Parallel()
	for want, command := range map[string][]string{
		"executable file not found":                   {"no-such-mcp-server"},
		"exit status 3); its stderr ended with: oops": {"sh", "-c", `printf 'oo\033ps\n' >&2; exit 3`},
	} {
		err := echo(patient(t), newPool(t, pool.Options{}, pool.Server{Command: command}).Client("up", ""), "echo", "")
		if failed(t, err, 0, false); !strings.Contains(err.Error(), want) {
			t.Errorf("got %q, want %q in it", err, want)
		}
	}
}

func TestChildThatStopsReadingHoldsNoCaller(t *testing.T) {
	each(t, []kind{stdio}, pool.Options{}, func(t *testing.T, r *rig) {
		r.mustCall()
		must(t, syscall.Kill(r.firstChild(), syscall.SIGSTOP))
		ctx, cancel := context.WithTimeout(r.ctx, 300*time.Millisecond)
		defer cancel()
		written := 0
		for _, err := range launch(100, func(int) error { return echo(ctx, r.client, "wait", strings.Repeat("x", 10000)) })() {
			if is(t, err, context.DeadlineExceeded); as[*pool.TransportError](t, err).MayHaveRun {
				written++
			}
		}
		must(t, syscall.Kill(r.firstChild(), syscall.SIGCONT))
		r.mustCall()
		atMost(t, "calls written to a full pipe", written, 50)
		r.expect("tools/call", written+2)
		r.expect("notifications/cancelled", written)
	})
}

func TestHostSuppliedStream(t *testing.T) {
	each(t, []kind{stdio}, pool.Options{}, func(t *testing.T, r *rig) {
		must(t, r.pool.SetServer("up", pool.Server{Connect: func(ctx context.Context) (io.ReadWriteCloser, error) {
			c, err := new(net.Dialer).DialContext(ctx, "tcp", r.address)
			if err == nil {
				_, err = fmt.Fprintln(c, "no pid")
			}
			return c, err
		}}))
		must(t, r.burst(10))
		must(t, r.pool.Shutdown(r.ctx))
		r.awaitLive(0)
	})
}

func TestShutdownLeavesNothing(t *testing.T) {
	descriptors := func() int {
		open, err := os.ReadDir("/proc/self/fd")
		must(t, err)
		return len(open)
	}
	for _, k := range everyKind {
		r := newRig(t, k, pool.Options{Handlers: helpful})
		goroutines, before := goleak.IgnoreCurrent(), descriptors()
		r.subscribe("ann", uri)
		must(t, r.burst(10))
		must(t, r.pool.Shutdown(r.ctx))
		if k.stdio {
			equal(t, "state of the child", state(r.firstChild()), "")
		}
		eventually(t, k.name+" to leave no goroutine", func() bool { return goleak.Find(goroutines) == nil })
		atMost(t, k.name+" descriptors", descriptors(), before)
	}
}

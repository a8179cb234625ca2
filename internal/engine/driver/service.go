package driver

import (
	"context"
	"errors"
	"net/rpc"
	"os"
	"runtime/metrics"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/goleak"

	"github.com/mcpquake/mcpquake/internal/base/secret"
	"github.com/mcpquake/mcpquake/loadgen"
	"github.com/mcpquake/mcpquake/pool"
	"github.com/mcpquake/mcpquake/results/journal"
)

// Main serves the runner until it closes our stdin.
func Main(factory Factory) {
	commands := duplex{os.Stdin, os.Stdout}
	// Whatever a client prints must not land among the replies.
	os.Stdout = os.Stderr
	s := &service{factory: factory, release: make(chan struct{}), stop: make(chan struct{})}
	s.ctx, s.abort = context.WithCancel(context.Background())
	server := rpc.NewServer()
	if err := server.RegisterName("Driver", s); err != nil {
		panic(err)
	}
	server.ServeConn(commands)
}

// service holds the commands. net/rpc runs each in a goroutine of its own, so they overlap.
type service struct {
	factory Factory
	// ctx ends on an interruption.
	ctx           context.Context
	abort         context.CancelFunc
	release, stop chan struct{}
	releaseOnce   sync.Once
	stopOnce      sync.Once

	// These are set by Open, which is the first command.
	plan    Plan
	servers []pool.Server
	stderr  []*tail
	earlier goleak.Option
	script  *script
	// fresh marks each upstream's users whose next call will open a session.
	fresh [][]atomic.Bool
	// lastServed holds each upstream's user whose call last succeeded.
	lastServed []atomic.Int64

	secrets  secret.Set
	outbox   outbox
	troubles troubles
	replies  replies
	started  atomic.Int64
	window   atomic.Pointer[cancelWindow]
	current  atomic.Pointer[Client]
	peek     atomic.Pointer[func() loadgen.Breakdown]

	// host is held for each change to the client's configuration, as a host's one writer would.
	host   sync.Mutex
	grants map[[2]int]*grant

	mu        sync.Mutex // guards the fields below
	intervals []Interval
	learned   []string
	made      int64
}

func (s *service) client() Client { return *s.current.Load() }

func (s *service) Open(plan Plan, _ *None) error {
	plan.onEvent = s.troubles.noteEvent
	s.plan, s.grants, s.earlier = plan, map[[2]int]*grant{}, goleak.IgnoreCurrent()
	s.outbox.clock = NewClock(plan.Origin)
	s.secrets.Add(plan.Secrets...)
	s.script = newScript(&s.plan)
	s.lastServed = make([]atomic.Int64, len(plan.Servers))
	for i, described := range plan.Servers {
		server, err := described.Pool()
		if err != nil {
			return err
		}
		s.troubles.watch(i, &server)
		stderr := new(tail)
		if len(server.Command) > 0 {
			server.Stderr = stderr
		}
		s.servers, s.stderr = append(s.servers, server), append(s.stderr, stderr)
		s.fresh = append(s.fresh, make([]atomic.Bool, plan.Users))
		for _, credential := range described.Credentials {
			s.keep(credential)
		}
	}
	_, err := s.replaceClient()
	return err
}

func (s *service) keep(c Credential) *grant {
	s.secrets.Add(c.Access)
	g := &grant{secrets: &s.secrets, Credential: c}
	s.grants[[2]int{c.Upstream, c.User}] = g
	s.fresh[c.Upstream][c.User].Store(s.plan.Servers[c.Upstream].URL != "" && (c.Grant > 0 || c.User > 0))
	return g
}

// replaceClient puts a new client in place, and returns the old one.
func (s *service) replaceClient() (*Client, error) {
	s.host.Lock()
	defer s.host.Unlock()
	client, err := s.factory(s.plan, s.servers)
	if err != nil {
		return nil, err
	}
	for who, g := range s.grants {
		client.SetCredential(who[0], who[1], g.source)
	}
	return s.current.Swap(&client), nil
}

// Poll is also the runner's clock: it may fold every event before News.Until.
func (s *service) Poll(_ None, news *News) error {
	s.outbox.drain(news)
	news.Started, news.Trouble = s.started.Load(), s.troubles.drain()
	s.mu.Lock()
	news.Intervals, s.intervals = s.intervals, nil
	news.Secrets, s.learned = s.learned, nil
	s.mu.Unlock()
	if len(news.Intervals) > 0 {
		samples := []metrics.Sample{{Name: "/sched/goroutines:goroutines"}, {Name: "/gc/heap/live:bytes"}}
		metrics.Read(samples)
		news.Goroutines, news.HeapBytes = int64(samples[0].Value.Uint64()), int64(samples[1].Value.Uint64())
	}
	return nil
}

// learn hides a secret from now on, here and in the runner.
func (s *service) learn(value string) {
	s.secrets.Add(value)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.learned = append(s.learned, value)
}

// Abort cancels every call and command in progress.
func (s *service) Abort(None, *None) error {
	s.abort()
	return nil
}

// Close ends the client, and records what goleak then finds.
func (s *service) Close(within time.Duration, _ *None) error {
	ctx, cancel := context.WithTimeout(context.Background(), within)
	defer cancel()
	err := s.client().Close(ctx)
	if s.plan.Observed && !s.plan.Foreign && s.ctx.Err() == nil {
		s.outbox.record(s.findLeaks())
	}
	if errors.Is(err, context.DeadlineExceeded) {
		// What it left undone shows on the wire and in the process table.
		return nil
	}
	return s.scrubbed(err)
}

const (
	// windDown is how long goroutines get to end. goleak alone gives up after half a second.
	windDown    = 3 * time.Second
	stacksShown = 30
)

func (s *service) findLeaks() journal.Event {
	found := journal.Event{Kind: journal.Goroutines}
	deadline := time.Now().Add(windDown)
	for {
		err := goleak.Find(s.earlier, goleak.IgnoreAnyFunction("net/rpc.(*service).call"))
		if err == nil {
			return found
		}
		if time.Now().After(deadline) {
			lines := strings.Split(err.Error(), "\n")
			found.N = max(1, int64(strings.Count(err.Error(), " on top of the stack:")))
			found.Text = strings.Join(lines[1:min(len(lines), stacksShown)], "\n")
			return found
		}
	}
}

// tail keeps the end of a stdio server's stderr.
type tail struct {
	mu   sync.Mutex
	kept []byte
}

func (t *tail) Write(p []byte) (int, error) {
	const size = 2048
	t.mu.Lock()
	defer t.mu.Unlock()
	t.kept = append(t.kept, p[max(0, len(p)-size):]...)
	t.kept = t.kept[max(0, len(t.kept)-size):]
	return len(p), nil
}

func (t *tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return strings.TrimSpace(string(t.kept))
}

// Package upstream starts, reaches and ends the servers of a run, and holds their tokens.
package upstream

import (
	"cmp"
	"context"
	"crypto/rand"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/mcpquake/mcpquake/chaos"
	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/internal/engine/driver"
	"github.com/mcpquake/mcpquake/internal/mcpwire"
	"github.com/mcpquake/mcpquake/results/journal"
	"github.com/mcpquake/mcpquake/targets/backend"
	"github.com/mcpquake/mcpquake/targets/tap"
)

// Upstream is who runs a server, which is all that differs between servers: we do
// (started, or behind a balancer
// replicated), each client does (stdio), somebody else does (remote), or a fleet's Host does (borrowed).
type Upstream interface {
	// open returns once a client can connect.
	open(ctx context.Context) error
	// Replicas are its HTTP processes on this machine.
	Replicas() []*Replica
	// OnStart tells f of each process that this run has started for it, and of those to come.
	OnStart(f func(pid int))
	// Process gives process faults their hands on it. wire is the tap before it.
	Process(ctx context.Context, wire *tap.Tap) chaos.Process
	// Stop ends the processes that this run started for it.
	Stop()
}

// noProcesses is the part of an Upstream for which this run starts nothing.
type noProcesses struct{}

func (noProcesses) Replicas() []*Replica  { return nil }
func (noProcesses) OnStart(func(pid int)) {}
func (noProcesses) Stop()                 {}

// Server is one server of a Set.
type Server struct {
	Upstream
	// Spec has {port} filled in and, for the built-in server, a command and a URL like any other's.
	Spec  scenario.Upstream
	Index int
	// Title names the server in a message.
	Title string
	// Traits say which faults can apply, as far as is known before discovery.
	Traits chaos.Traits
	// Address is nil on stdio.
	Address     *url.URL
	Credentials *Credentials
	// Spoken is the revision that discovery settled on.
	Spoken string
	// Watcher is nil unless --metrics-url or --pid was given.
	Watcher *Watcher
	// Behind is nil unless we stand between the server and its backends.
	Behind *backend.Proxy
	// OnSignal hears of each SIGTERM that a fault sends, and of what came of it.
	OnSignal func(journal.Event)

	set      *Set
	children children
	// stopWatching ends the watch of its Eyes.
	stopWatching func()
	// builtIn is nil for a user's server.
	builtIn *builtIn
}

// newServer is the one place that tells the kinds of server apart.
func newServer(set *Set, index int, spec scenario.Upstream) *Server {
	s := &Server{set: set, Index: index, Spec: spec, Title: cmp.Or(spec.Shown, spec.Name), Traits: TraitsOf(spec), OnSignal: func(journal.Event) {}, stopWatching: func() {}}
	if spec.BuiltIn() {
		s.Title, s.builtIn = "the built-in server", &builtIn{}
	}
	if set.Scenario.Number(index) > 0 {
		s.Title += " " + spec.Name
	}
	switch {
	case !spec.Owned():
		s.Upstream = &remote{server: s}
	case s.Stdio():
		s.Upstream = &stdio{server: s}
	case set.options.Fleet != nil:
		s.Upstream = &borrowed{server: s, fleet: set.options.Fleet}
	case spec.Replicas > 1 || set.options.Deploys && set.Scenario.Deploys(index) && spec.DeployCmd == "":
		s.Upstream = &replicated{server: s}
	default:
		s.Upstream = &started{server: s}
	}
	return s
}

// TraitsOf assumes sessions and tokens where they may turn out to exist.
func TraitsOf(u scenario.Upstream) chaos.Traits {
	owned := u.Owned()
	return chaos.Traits{Stdio: u.Transport == scenario.Stdio, BuiltIn: u.BuiltIn(), Owned: owned, Restartable: owned || u.RestartCmd != "", DeployCmd: u.DeployCmd != "",
		Sessions: !strings.HasPrefix(u.Protocol, mcpwire.Modern), Tokens: u.TokenEnv == "", NoSIGTERM: !takesSIGTERM(u)}
}

// Name is unique in the Set, and fit for a file's.
func (s *Server) Name() string { return "upstream-" + strconv.Itoa(s.Index) }

// Stdio reports whether each client starts the server for itself.
func (s *Server) Stdio() bool { return s.Spec.Transport == scenario.Stdio }

// prepare gives the built-in server its command, and any server its tokens.
func (s *Server) prepare(ctx context.Context) (err error) {
	if err := s.standBehind(ctx); err != nil {
		return err
	}
	signingKey := ""
	if s.builtIn != nil {
		if !s.Stdio() && s.asksForTokens() {
			signingKey = rand.Text()
		}
		if err := s.describeBuiltIn(loopback, signingKey); err != nil {
			return err
		}
	}
	if err := s.contain(); err != nil {
		return err
	}
	users := s.set.Users()
	if s.set.Scenario.Audit != nil {
		// The subject has one credential of its own.
		users = 1
	}
	if s.Credentials, err = newCredentials(ctx, s, users, signingKey); err == nil && s.FetchesTokens() {
		s.Spec.Env = append(s.Spec.Env, "MCPQUAKE_ISSUER="+strings.TrimSuffix(s.Credentials.tokenURL, "/token"))
	}
	return err
}

// Direct says how a driver reaches the server with nothing in between.
func (s *Server) Direct() driver.Server {
	server := ForDriver(s.Spec)
	server.Credentials = s.Credentials.Current()
	// A later client need not probe for the revision again, which a per-call one would do for every call.
	server.Protocol = cmp.Or(s.Spoken, server.Protocol)
	return server
}

// ForDriver is a description in the driver's form, without tokens.
func ForDriver(u scenario.Upstream) driver.Server {
	server := driver.Server{Name: u.Name, Protocol: u.Protocol}
	if u.Transport == scenario.Stdio {
		server.Command, server.Env, server.Dir = u.Command, u.Env, u.Dir
		return server
	}
	server.URL, server.CACert, server.SSE, server.HTTP2 = u.URL, u.CACert, u.Transport == scenario.SSE, u.HTTP2
	server.Header = http.Header{}
	for _, line := range u.Headers {
		name, value, _ := strings.Cut(line, ":")
		server.Header.Add(strings.TrimSpace(name), strings.TrimSpace(value))
	}
	return server
}

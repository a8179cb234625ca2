package upstream

import (
	"cmp"
	"context"
	"errors"
	"os"
	"sync/atomic"
	"time"

	"github.com/mcpquake/mcpquake/internal/base/secret"
	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/targets"
)

// Options are all optional.
type Options struct {
	// Fleet, if set, has started the HTTP servers already.
	Fleet *Fleet
	// ForeignClient is true if the servers' client is not ours, and so sends no token that it was not handed.
	ForeignClient bool
	// Deploys is true if the scenario's deploys are to be carried out, which takes a balancer even for one replica.
	Deploys bool
	// Folder, if set, gets the end of each process's stderr, in a file named after Arms.
	Folder *results.Folder
	Arms   string
	// Gateway is set if the one server is the front of a gateway.
	Gateway Gateway
	// Cookie has the built-in server set one, as a load balancer would.
	Cookie bool
}

// Set is a scenario's servers, running, and the keeper of every process that is started for them.
type Set struct {
	Scenario *scenario.Scenario
	Servers  []*Server
	// Self is this executable.
	Self   string
	Keeper *targets.Keeper
	// FixedSecrets are known from the start; Secrets also gets each token as it is issued.
	FixedSecrets []string
	Secrets      secret.Set

	options Options
	stderr  stderrLog
	// front has the tokens of an audited program's users.
	front atomic.Pointer[Credentials]
}

// Open returns once every server can be connected to.
func Open(ctx context.Context, sc *scenario.Scenario, options Options) (*Set, error) {
	return newSet(sc, options, func(s *Server) error {
		if err := s.open(ctx); err != nil {
			return err
		}
		if err := s.watch(ctx); err != nil {
			return err
		}
		return s.signIn(ctx)
	})
}

func newSet(sc *scenario.Scenario, options Options, open func(*Server) error) (_ *Set, err error) {
	s := &Set{Scenario: sc, FixedSecrets: sc.Secrets(), options: options}
	s.Secrets.Add(s.FixedSecrets...)
	if s.Self, err = os.Executable(); err != nil {
		return nil, err
	}
	if s.Keeper, err = targets.NewKeeper(); err != nil {
		return nil, err
	}
	for i, spec := range sc.Upstreams {
		s.Servers = append(s.Servers, newServer(s, i, spec))
		if err := open(s.Servers[i]); err != nil {
			return nil, s.Scrubbed(errors.Join(err, s.Close()))
		}
	}
	return s, nil
}

// Close ends the servers, and whatever else the keeper holds.
func (s *Set) Close() error {
	for _, server := range s.Servers {
		server.stopWatching()
		server.Stop()
		server.Credentials.close()
	}
	s.front.Load().close()
	errs := []error{s.Keeper.Close(), s.saveStderr()}
	for _, server := range s.Servers {
		errs = append(errs, server.Behind.Close())
	}
	return errors.Join(errs...)
}

// Users is at least 1.
func (s *Set) Users() int { return max(s.Scenario.Users, 1) }

// Startup is how long a server may take to start and answer.
func (s *Set) Startup() time.Duration { return cmp.Or(s.Scenario.StartTimeout, s.Scenario.Timeout) }

// Scrubbed hides the secrets in an error. Its cause's type, which decides the exit code, can still be found.
func (s *Set) Scrubbed(err error) error {
	if err == nil {
		return nil
	}
	return scrubbed{s.Secrets.Scrub(err.Error()), err}
}

type scrubbed struct {
	text  string
	cause error
}

func (e scrubbed) Error() string { return e.text }
func (e scrubbed) Unwrap() error { return e.cause }

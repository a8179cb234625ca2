package upstream

import (
	"context"
	"errors"

	"github.com/mcpquake/mcpquake/internal/base/leave"
	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/pool"
	"github.com/mcpquake/mcpquake/results"
)

// Direct is a scenario's first upstream, running, for a caller that brings its own client.
type Direct struct {
	Server pool.Server
	// Token is one that the server accepts, or "".
	Token string
	// Workload describes the server for a result.
	Workload results.Workload
	set      *Set
}

// Connect starts the upstream, if it is ours to start.
func Connect(ctx context.Context, sc *scenario.Scenario) (*Direct, error) {
	s, err := Open(ctx, sc, Options{})
	if err != nil {
		return nil, err
	}
	u := s.Servers[0]
	d := &Direct{set: s, Workload: results.Workload{Upstream: u.Title, Transport: u.Spec.Transport, Protocol: u.Spec.Protocol, Users: 1}}
	if d.Server, err = u.Direct().Pool(); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	if grants := u.Credentials.Current(); len(grants) > 0 && !u.Stdio() {
		d.Token = grants[0].Access
	}
	// The caller's pool starts a stdio server, and the marker is how the watchdog finds it.
	d.Server.Env = append(d.Server.Env, s.Keeper.Marker("direct"))
	return d, nil
}

// Scrub hides the scenario's secrets in text that the server wrote.
func (d *Direct) Scrub(words string) string { return d.set.Secrets.Scrub(words) }

// Eyes show which calls reach another machine.
func (d *Direct) Eyes() leave.Eyes { return d.set.Servers[0].Eyes() }

// Close ends what Connect started.
func (d *Direct) Close() error { return d.set.Close() }

package upstream

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"

	"github.com/mcpquake/mcpquake/chaos"
	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/targets/tap"
)

// remote is a server of which we know only the URL.
type remote struct {
	noProcesses
	server *Server
}

func (u *remote) open(ctx context.Context) (err error) {
	s := u.server
	if err := s.prepare(ctx); err != nil {
		return err
	}
	if s.Address, err = url.Parse(s.Spec.URL); err != nil {
		return err
	}
	return s.reach(ctx)
}

func (u *remote) Process(ctx context.Context, wire *tap.Tap) chaos.Process {
	command := &restartCommand{server: u.server, wire: wire}
	if fleet := u.server.set.options.Fleet; fleet != nil {
		return sharedCommand{command, sharedProcess{ctx, fleet, u.server.Index}}
	}
	return command
}

// reach names the real address in its error; behind the tap, a client would only see a reset.
func (s *Server) reach(ctx context.Context) error {
	if proxy, _ := http.ProxyFromEnvironment(&http.Request{URL: s.Address}); proxy != nil {
		if slices.ContainsFunc(s.set.Scenario.Arms, scenario.Tapped) && dial(ctx, s.Address, s.set.Startup()) != nil {
			return scenario.Usagef("the tap cannot reach %s through a proxy; use --arms pooled,per-call", s.Title)
		}
		return nil
	}
	if err := dial(ctx, s.Address, s.set.Startup()); err != nil {
		return fmt.Errorf("cannot reach %s: %w", s.Title, err)
	}
	return nil
}

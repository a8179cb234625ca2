package run

import (
	"context"
	"errors"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/mcpquake/mcpquake/internal/base/secret"
	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/targets"
)

// site is a scenario's upstreams, running, and the keeper of every process that is started for them.
type site struct {
	sc        *scenario.Scenario
	self      string
	keeper    *targets.Keeper
	upstreams []*upstream
	// fixedSecrets are known from the start; secrets also gets each token as it is issued.
	fixedSecrets []string
	secrets      secret.Set
}

func openSite(ctx context.Context, sc *scenario.Scenario) (_ *site, err error) {
	s := &site{sc: sc, fixedSecrets: secretsOf(sc)}
	s.secrets.Add(s.fixedSecrets...)
	if s.self, err = os.Executable(); err != nil {
		return nil, err
	}
	if s.keeper, err = targets.NewKeeper(); err != nil {
		return nil, err
	}
	for i, described := range sc.Upstreams {
		u := &upstream{site: s, index: i, Upstream: described}
		s.upstreams = append(s.upstreams, u)
		if err := u.open(ctx); err != nil {
			return nil, s.scrubbed(errors.Join(err, s.close()))
		}
	}
	return s, nil
}

func (s *site) close() error {
	for _, u := range s.upstreams {
		u.stop()
		u.credentials.close()
	}
	return s.keeper.Close()
}

func (s *site) users() int { return max(s.sc.Users, 1) }

// startup is how long a server may take to start and answer.
func (s *site) startup() time.Duration { return max(s.sc.Timeout, 10*time.Second) }

// scrubbed keeps a UsageError's type, which decides the exit code.
func (s *site) scrubbed(err error) error {
	if err == nil {
		return nil
	}
	clean := s.secrets.Scrub(err.Error())
	if clean == err.Error() {
		return err
	}
	if _, ok := errors.AsType[*UsageError](err); ok {
		return &UsageError{clean}
	}
	return errors.New(clean)
}

// secretsOf gathers the values that a server might repeat and that a report must not.
func secretsOf(sc *scenario.Scenario) (values []string) {
	servers := slices.Clone(sc.Upstreams)
	if sc.Audit != nil {
		servers = append(servers, sc.Audit.Subject)
	}
	for _, u := range servers {
		values = append(append(values, os.Getenv(u.TokenEnv)), secret.InCommand(u.Command)...)
		for _, line := range u.Headers {
			if name, value, _ := strings.Cut(line, ":"); secret.Named(name) {
				values = append(values, strings.TrimSpace(value))
			}
		}
		for _, pair := range u.Env {
			if name, value, _ := strings.Cut(pair, "="); secret.Named(name) {
				values = append(values, value)
			}
		}
		if address, err := url.Parse(strings.ReplaceAll(u.URL, portPlaceholder, "0")); err == nil {
			password, _ := address.User.Password()
			values = append(values, password)
			for _, given := range address.Query() {
				values = append(values, given...)
			}
		}
	}
	return values
}

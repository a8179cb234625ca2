package upstream

import (
	"context"
	"fmt"

	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/internal/engine/driver"
)

// SetUp runs an audit's --setup-cmd.
func (s *Set) SetUp(ctx context.Context, script, dir string) error {
	ctx, cancel := context.WithTimeout(ctx, s.Startup())
	defer cancel()
	if _, err := s.Shell(ctx, script, dir); err != nil {
		return fmt.Errorf("--setup-cmd: %w", err)
	}
	return nil
}

// SignUsersIn runs the --token-cmd of an audited program's front, for each user.
func (s *Set) SignUsersIn(ctx context.Context, front scenario.Upstream) ([]driver.Credential, error) {
	credentials, err := newCredentials(ctx, &Server{set: s, Spec: front}, s.Users(), "")
	s.front.Store(credentials)
	return credentials.Current(), err
}

// Bearer returns 1 more than the user who was given the token for the front, or 0 if none was.
func (s *Set) Bearer(token string) int {
	if front := s.front.Load(); front.Renewable() {
		if user, _, _, known := front.Issuer.Identify(token); known {
			return user + 1
		}
	}
	return 0
}

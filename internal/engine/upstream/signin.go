package upstream

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/mcpquake/mcpquake/internal/base/signin"
	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/internal/engine/driver"
)

// signIn gets each user's first token for --client-id. The server must be up, to say where its tokens come from.
func (s *Server) signIn(ctx context.Context) error {
	for user := 0; s.Spec.ClientID != "" && user < len(s.Credentials.Current()); user++ {
		if _, err := s.Credentials.Grant(ctx, user); err != nil {
			return err
		}
	}
	return nil
}

func (s *Server) tokenFromIssuer(ctx context.Context, user int) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, s.set.Startup())
	defer cancel()
	described := ForDriver(s.Spec)
	trust, err := driver.Trust(described.CACert)
	if err != nil {
		return "", err
	}
	client := signin.Client{ID: strings.ReplaceAll(s.Spec.ClientID, scenario.UserMark, strconv.Itoa(user)),
		Secret: strings.TrimSpace(os.Getenv(s.Spec.ClientSecretEnv)), Scope: s.Spec.Scope}
	token, err := client.Token(ctx, signin.Server{URL: described.URL, Header: described.Header, TLS: trust, SSE: described.SSE})
	if err != nil {
		return "", fmt.Errorf("no token for the client %s: %w", client.ID, err)
	}
	s.set.Secrets.Add(token)
	return token, nil
}

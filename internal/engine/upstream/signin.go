package upstream

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/mcpquake/mcpquake/internal/base/signin"
	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/internal/mcpwire"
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

// Protected is the server as one who wants to sign in sees it.
func (s *Server) Protected() (signin.Server, error) {
	described := ForDriver(s.Spec)
	trust, err := mcpwire.Trust(described.CACert)
	return signin.Server{URL: described.URL, Header: described.Header, TLS: trust, SSE: described.SSE}, err
}

func (s *Server) tokenFromIssuer(ctx context.Context, user int) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, s.set.Startup())
	defer cancel()
	server, err := s.Protected()
	if err != nil {
		return "", err
	}
	client := signin.Client{ID: strings.ReplaceAll(s.Spec.ClientID, scenario.UserMark, strconv.Itoa(user)),
		Secret: strings.TrimSpace(os.Getenv(s.Spec.ClientSecretEnv)), Scope: s.Spec.Scope}
	token, err := client.Token(ctx, server)
	if err != nil {
		return "", fmt.Errorf("no token for the client %s: %w", client.ID, err)
	}
	s.set.Secrets.Add(token)
	return token, nil
}

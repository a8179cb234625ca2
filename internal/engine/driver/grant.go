package driver

import (
	"context"
	"net/http"
	"sync"
	"time"

	"golang.org/x/oauth2"

	"github.com/mcpquake/mcpquake/internal/base/secret"
)

// refresher keeps no connection, which would look like the client's leak.
var refresher = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: time.Minute}

// grant is a user's current token. Every client of the driver shares it, since a refresh token works once.
type grant struct {
	secrets *secret.Set
	mu      sync.Mutex
	Credential
}

// source returns a token source that gives the current token first, and after
// that a newer one each time. Only a client that asks again causes a refresh.
func (g *grant) source() oauth2.TokenSource { return &view{grant: g} }

type view struct {
	*grant
	given string
}

func (v *view) Token() (*oauth2.Token, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.given == v.Access && v.TokenURL != "" {
		config := oauth2.Config{Endpoint: oauth2.Endpoint{TokenURL: v.TokenURL, AuthStyle: oauth2.AuthStyleInParams}}
		ctx := context.WithValue(context.Background(), oauth2.HTTPClient, refresher)
		token, err := config.TokenSource(ctx, &oauth2.Token{RefreshToken: v.Refresh}).Token()
		if err != nil {
			return nil, err
		}
		v.Access, v.Refresh = token.AccessToken, token.RefreshToken
		v.secrets.Add(v.Access)
	}
	v.given = v.Access
	return &oauth2.Token{AccessToken: v.Access}, nil
}

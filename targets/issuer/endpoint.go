package issuer

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
)

// refreshClaim holds the user, the grant and the token's serial number.
const refreshClaim = "refresh.%d.%d.%d"

var errInvalidGrant = errors.New("the refresh token is unknown, spent or revoked")

// ServeHTTP is the token endpoint of RFC 6749, sections 4.4 and 6. Each refresh token works once.
func (i *Issuer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method != http.MethodPost {
		w.Header().Set("Allow", http.MethodPost)
		refuse(w, http.StatusMethodNotAllowed, "invalid_request", "use POST")
		return
	}
	g, err := Grant{}, errInvalidClient
	switch r.PostFormValue("grant_type") {
	case "refresh_token":
		g, err = i.refresh(r.Context(), r.PostFormValue("refresh_token"))
	case "client_credentials":
		if user, ok := i.authenticate(r); ok {
			g, err = i.renew(r.Context(), user)
		}
	default:
		refuse(w, http.StatusBadRequest, "unsupported_grant_type", "grant_type must be refresh_token or client_credentials")
		return
	}
	switch {
	case errors.Is(err, errInvalidClient):
		w.Header().Set("WWW-Authenticate", `Basic realm="mcpquake"`)
		refuse(w, http.StatusUnauthorized, "invalid_client", err.Error())
	case errors.Is(err, errInvalidGrant):
		refuse(w, http.StatusBadRequest, "invalid_grant", err.Error())
	case err != nil:
		refuse(w, http.StatusServiceUnavailable, "temporarily_unavailable", err.Error())
	default:
		answer(w, http.StatusOK, struct {
			Type      string `json:"token_type"`
			Access    string `json:"access_token"`
			Refresh   string `json:"refresh_token,omitempty"`
			ExpiresIn int64  `json:"expires_in,omitempty"`
		}{"Bearer", g.Access, g.Refresh, int64(i.Lifetime.Seconds())})
	}
}

func (i *Issuer) refresh(ctx context.Context, token string) (Grant, error) {
	var user, number, serial int
	if _, err := fmt.Sscanf(token, refreshClaim, &user, &number, &serial); err != nil || !Verify(i.secret, token) {
		return Grant{}, errInvalidGrant
	}
	if i.OnRefresh != nil {
		i.OnRefresh(user, number)
	}
	g := i.spend(user, number, serial)
	if g == nil {
		return Grant{}, errInvalidGrant
	}
	access, err := i.mintFor(ctx, user)

	i.mu.Lock()
	defer i.mu.Unlock()
	if err == nil {
		err = i.unshared(access, user)
	}
	if err != nil {
		g.refreshes = serial // the client got nothing for its token, so it may try again
		return Grant{}, err
	}
	return i.issue(g, access), nil
}

// spend uses up a refresh token. It returns nil if the token does not work.
func (i *Issuer) spend(user, number, serial int) *grantState {
	i.mu.Lock()
	defer i.mu.Unlock()
	g := i.find(user, number)
	if g == nil || g.refused || g.refreshes != serial && !i.Shared {
		return nil
	}
	g.refreshes++
	return g
}

func refuse(w http.ResponseWriter, status int, code, reason string) {
	answer(w, status, map[string]string{"error": code, "error_description": reason})
}

func answer(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // the client has gone
}

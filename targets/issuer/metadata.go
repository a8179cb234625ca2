package issuer

import "net/http"

// Mount serves the token endpoint at /token, and the metadata of RFC 8414 that leads to it.
func (i *Issuer) Mount(mux *http.ServeMux) {
	mux.Handle("/token", i)
	mux.HandleFunc("GET /.well-known/oauth-authorization-server", func(w http.ResponseWriter, r *http.Request) {
		origin := Origin(r)
		answer(w, http.StatusOK, map[string]any{
			"issuer":         origin,
			"token_endpoint": origin + "/token",
			// No one can sign in, but the official clients refuse metadata that lacks these two.
			"authorization_endpoint":                origin + "/authorize",
			"response_types_supported":              []string{},
			"grant_types_supported":                 []string{"client_credentials", "refresh_token"},
			"token_endpoint_auth_methods_supported": []string{"client_secret_basic", "client_secret_post"},
		})
	})
}

// Origin is the scheme and host by which r reached its server.
func Origin(r *http.Request) string {
	if r.TLS != nil {
		return "https://" + r.Host
	}
	return "http://" + r.Host
}

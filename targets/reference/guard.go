package reference

import (
	"cmp"
	"crypto/rand"
	"crypto/subtle"
	"net"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/mcpquake/mcpquake/targets/issuer"
)

const (
	secretEnv = "MCPQUAKE_TOKEN_SECRET"
	// issuerEnv names the authorization server, when that is another process.
	issuerEnv = "MCPQUAKE_ISSUER"
	maxUsers  = 10_000 // at /grant
	// clientSecret is no secret: /grant gives anyone a token.
	clientSecret = "mcpquake"
	metadataPath = "/.well-known/oauth-protected-resource"
)

// A guard holds each way in which a bearer token can be right. With none, the
// server is open.
type guard struct {
	ways []func(token string) bool
	// described is true if the server has metadata that says where tokens come from.
	described bool
}

// newGuard mounts the OAuth endpoints on mux, if they are asked for.
func newGuard(o Options, mux *http.ServeMux) guard {
	var g guard
	if o.TokenEnv != "" {
		want := []byte(strings.TrimSpace(os.Getenv(o.TokenEnv)))
		g.ways = append(g.ways, func(token string) bool { return subtle.ConstantTimeCompare([]byte(token), want) == 1 })
	}
	secret := os.Getenv(secretEnv)
	if o.OAuth {
		secret = cmp.Or(secret, rand.Text())
	}
	tokens := issuer.New(issuer.Signer(secret))
	if g.described = o.OAuth || os.Getenv(issuerEnv) != ""; g.described {
		mux.HandleFunc("GET "+metadataPath, describeResource)
		mux.HandleFunc("GET "+metadataPath+"/", describeResource)
	}
	if o.OAuth {
		tokens.ClientSecret, tokens.Lifetime = clientSecret, o.TokenTTL
		tokens.Mount(mux)
		mux.HandleFunc("POST /grant", func(w http.ResponseWriter, r *http.Request) { grant(tokens, w, r) })
	}
	if secret != "" {
		g.ways = append(g.ways, func(token string) bool {
			_, _, refused, known := tokens.Identify(token)
			return !refused && (known || o.TokenTTL == 0) && issuer.Verify(secret, token)
		})
	}
	return g
}

// describeResource serves the metadata of RFC 9728.
func describeResource(w http.ResponseWriter, r *http.Request) {
	writeJSON(w, http.StatusOK, map[string]any{"resource": issuer.Origin(r) + strings.TrimPrefix(r.URL.Path, metadataPath),
		"authorization_servers": []string{cmp.Or(os.Getenv(issuerEnv), issuer.Origin(r))}, "bearer_methods_supported": []string{"header"}})
}

// grant stands in for a sign-in: anyone who asks is the user that they name.
func grant(tokens *issuer.Issuer, w http.ResponseWriter, r *http.Request) {
	user, err := strconv.Atoi(cmp.Or(r.FormValue("user"), "0"))
	if err != nil || user < 0 || user >= maxUsers {
		http.Error(w, "user must be a number below "+strconv.Itoa(maxUsers), http.StatusBadRequest)
		return
	}
	g, err := tokens.Grant(r.Context(), user)
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Cache-Control", "no-store")
	writeJSON(w, http.StatusOK, map[string]string{"token_type": "Bearer", "access_token": g.Access, "refresh_token": g.Refresh})
}

func (g guard) bearer(next http.HandlerFunc) http.HandlerFunc {
	if len(g.ways) == 0 {
		return next
	}
	return func(w http.ResponseWriter, r *http.Request) {
		challenge := `Bearer realm="mcpquake"`
		if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
			if slices.ContainsFunc(g.ways, func(accepts func(string) bool) bool { return accepts(token) }) {
				next(w, r)
				return
			}
			challenge += `, error="invalid_token"`
		}
		if g.described {
			challenge += `, resource_metadata="` + issuer.Origin(r) + metadataPath + r.URL.Path + `"`
		}
		w.Header().Set("WWW-Authenticate", challenge)
		http.Error(w, "A valid bearer token is required", http.StatusUnauthorized)
	}
}

// localOrigin refuses web pages that were not served from this machine.
func localOrigin(next http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if origin := r.Header.Get("Origin"); origin != "" {
			u, err := url.Parse(origin)
			if err != nil || u.Hostname() != "localhost" && !net.ParseIP(u.Hostname()).IsLoopback() {
				http.Error(w, "This Origin is not allowed", http.StatusForbidden)
				return
			}
		}
		next.ServeHTTP(w, r)
	}
}

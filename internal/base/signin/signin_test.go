package signin

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// protected serves its metadata at that path, and names it in its challenge if asked to. Its tokens spell out what was requested.
func protected(t *testing.T, path string, named bool) Server {
	answer := func(w http.ResponseWriter, format string, args ...any) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, format, args...)
	}
	issuer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch _, secret, _ := r.BasicAuth(); {
		case r.Header.Get("X-Api-Key") != "":
			t.Error("the server's header went to the issuer")
		case r.URL.Path == "/.well-known/oauth-authorization-server":
			answer(w, `{"issuer":"http://%s","token_endpoint":"http://%[1]s/mint","token_endpoint_auth_methods_supported":["client_secret_basic","client_secret_post"]}`, r.Host)
		case r.URL.Path == "/mint" && secret == "hush":
			answer(w, `{"token_type":"Bearer","access_token":"%s %s for %s"}`, r.FormValue("grant_type"), r.FormValue("scope"), r.FormValue("resource"))
		default:
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(http.StatusUnauthorized)
			fmt.Fprintf(w, `{"error":"invalid_client","you_sent":%q}`, secret)
		}
	}))
	t.Cleanup(issuer.Close)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == path {
			answer(w, `{"resource":"http://%s/mcp","authorization_servers":[%q],"scopes_supported":["read"]}`, r.Host, issuer.URL)
			return
		}
		if named {
			w.Header().Set("WWW-Authenticate", fmt.Sprintf(`Bearer resource_metadata="http://%s%s"`, r.Host, path))
		}
		w.WriteHeader(http.StatusUnauthorized)
	}))
	t.Cleanup(server.Close)
	return Server{URL: server.URL + "/mcp?key=k", Header: http.Header{"X-Api-Key": {"k"}}}
}

func TestTheTokenEndpointIsFoundEitherWay(t *testing.T) {
	for _, s := range []Server{protected(t, "/anywhere", true), protected(t, "/.well-known/oauth-protected-resource/mcp", false)} {
		for scope, want := range map[string]string{"": "read", "a b": "a b"} {
			token, err := Client{ID: "ci", Secret: "hush", Scope: scope}.Token(t.Context(), s)
			if want := "client_credentials " + want + " for " + strings.TrimSuffix(s.URL, "?key=k"); token != want || err != nil {
				t.Errorf("got %q, %v; want %q", token, err, want)
			}
		}
		if err := s.MissingMetadata(t.Context()); err != nil {
			t.Error(err)
		}
	}
}

func TestARefusalIsNamedAndNotQuoted(t *testing.T) {
	_, err := Client{ID: "ci", Secret: "mistyped"}.Token(t.Context(), protected(t, "/anywhere", true))
	if err == nil || !strings.Contains(err.Error(), "/mint answered 401 Unauthorized invalid_client; if the provider") || strings.Contains(err.Error(), "mistyped") {
		t.Errorf("got %v", err)
	}
}

func TestAServerWithoutMetadataIsSaidToBe(t *testing.T) {
	if _, err := (Client{ID: "ci", Secret: "hush"}).Token(t.Context(), protected(t, "/anywhere", false)); !errors.Is(err, ErrNoMetadata) {
		t.Errorf("got %v", err)
	}
}

func TestTheSecretStaysHomeIfTheMetadataIsAnothers(t *testing.T) {
	for _, named := range []bool{true, false} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			switch {
			case r.FormValue("client_secret") != "" || r.Header.Get("Authorization") != "":
				t.Errorf("the secret went to %s", r.URL)
			case r.URL.Path == wellKnown+"/mcp":
				w.Header().Set("Content-Type", "application/json")
				fmt.Fprintf(w, `{"resource":"http://%s/other","authorization_servers":["http://%[1]s"]}`, r.Host)
				return
			case named:
				w.Header().Set("WWW-Authenticate", fmt.Sprintf(`Bearer resource_metadata="http://%s%s/mcp"`, r.Host, wellKnown))
			}
			w.WriteHeader(http.StatusUnauthorized)
		}))
		_, err := Client{ID: "ci", Secret: "hush"}.Token(t.Context(), Server{URL: server.URL + "/mcp"})
		server.Close()
		if err == nil || !strings.Contains(err.Error(), `/other", want "`+server.URL+`/mcp"`) {
			t.Errorf("got %v", err)
		}
	}
}

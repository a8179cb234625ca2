package bare

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
	"go.uber.org/goleak"

	"github.com/mcpquake/mcpquake/results/journal"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// ask sends one request over HTTPS to a handler, which is given its id.
func ask(t *testing.T, hooks Hooks, handler func(w http.ResponseWriter, r *http.Request, id string)) Answer {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		handler(w, r, gjson.GetBytes(body, "id").Raw)
	}))
	defer server.Close()
	s := HTTP(server.Client().Transport, server.URL, http.Header{"X-Api-Key": {"k"}}, hooks)
	defer s.Close()
	s.ID = "s"
	return s.Do(t.Context(), Request{Method: "tools/call"})
}

func TestCredentialsDoNotFollowARedirectToPlainHTTP(t *testing.T) {
	plain := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { t.Errorf("it was sent %v", r.Header) }))
	defer plain.Close()
	a := ask(t, Hooks{}, func(w http.ResponseWriter, r *http.Request, _ string) {
		http.Redirect(w, r, plain.URL+"/mcp/", http.StatusTemporaryRedirect)
	})
	if a.Outcome != journal.Rejected || a.Status != http.StatusTemporaryRedirect || !strings.Contains(a.Text, "from HTTPS to plain HTTP") {
		t.Errorf("got %+v", a)
	}
}

func TestALapsedTokenIsReplaced(t *testing.T) {
	for next, want := range map[string]journal.Outcome{"new": journal.OK, "old": journal.Rejected} {
		token := func(_ context.Context, refused string) (string, error) {
			return map[string]string{"": "old", "old": next}[refused], nil
		}
		a := ask(t, Hooks{Token: token}, func(w http.ResponseWriter, r *http.Request, id string) {
			if r.Header.Get("Authorization") != "Bearer new" {
				w.WriteHeader(http.StatusUnauthorized)
			}
			fmt.Fprintf(w, `{"id":%s,"result":{}}`, id)
		})
		if a.Outcome != want {
			t.Errorf("with the token %q: got %+v", next, a)
		}
	}
}

func TestOutcomesDoNotDependOnWords(t *testing.T) {
	for _, c := range []struct {
		status           int
		member           string
		outcome          journal.Outcome
		toolError, stale bool
	}{
		{200, `"result":{"isError":true,"content":[{"text":"429: session timed out"}]}`, journal.Errored, true, false},
		{200, `"error":{"code":-32603,"message":"session not found"}`, journal.Errored, false, false},
		{200, `"result":{"resultType":"input_required","inputRequests":{"a":{"method":"roots/list"}}}`, journal.InputRequired, false, false},
		{200, `"other":1`, journal.Lost, false, false},
		{404, `"error":{"code":-32601,"message":"no session method"}`, journal.Rejected, false, false},
		{404, `"error":{"code":-32001,"message":"gone"}`, journal.Rejected, false, true},
	} {
		a := ask(t, Hooks{}, func(w http.ResponseWriter, _ *http.Request, id string) {
			w.WriteHeader(c.status)
			fmt.Fprintf(w, `{"id":%s,%s}`, id, c.member)
		})
		if a.Outcome != c.outcome || a.ToolError != c.toolError || a.Stale != c.stale {
			t.Errorf("%d %s: got %+v", c.status, c.member, a)
		}
	}
}

func TestAnIDThatWasAStringMustComeBackAsOne(t *testing.T) {
	for quotes, want := range map[string]journal.Outcome{`"`: journal.OK, "": journal.Lost} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			fmt.Fprintf(w, `{"id":%s%s%[1]s,"result":{}}`, quotes, gjson.GetBytes(body, "id").Str)
		}))
		s := HTTP(server.Client().Transport, server.URL, nil, Hooks{})
		s.TextIDs = true
		if a := s.Do(t.Context(), Request{Method: "ping"}); a.Outcome != want {
			t.Errorf("with the quotes %q: got %+v", quotes, a)
		}
		s.Close()
		server.Close()
	}
}

func TestATornRequestReachesTheServerInPart(t *testing.T) {
	heard := make(chan string, 1)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		heard <- fmt.Sprint(len(body) > 0, " ", err)
	}))
	defer server.Close()
	s := HTTP(server.Client().Transport, server.URL, nil, Hooks{})
	defer s.Close()
	s.Tear(t.Context(), Request{Method: "tools/list"})
	if got := <-heard; got != "true unexpected EOF" {
		t.Errorf("the server read %q", got)
	}
}

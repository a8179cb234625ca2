package upstream

import (
	"context"
	"fmt"
	"net/http"
	"strings"

	"github.com/mcpquake/mcpquake/analysis"
	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/internal/engine/bare"
	"github.com/mcpquake/mcpquake/internal/mcpwire"
	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

// MisroutedError says that a server cannot be used because of how its requests are routed.
type MisroutedError struct {
	Title string
	Check results.Check
}

func (e *MisroutedError) Error() string { return e.Title + ": " + e.Check.Summary + ". " + e.Check.Fix }

// routingPings is enough to meet the session's own replica among several.
const routingPings = 12

// Misrouted looks for the cause of a failure: it opens a session, and sees whether
// the requests that follow are told that it is unknown. It returns nil if none is.
func (s *Server) Misrouted(ctx context.Context) error {
	direct := s.Direct()
	trust, err := mcpwire.Trust(s.Spec.CACert)
	if s.Spec.Transport != scenario.HTTP || direct.Protocol == bare.Modern || err != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, s.set.Startup())
	defer cancel()
	if len(direct.Credentials) > 0 {
		direct.Header.Set("Authorization", "Bearer "+direct.Credentials[0].Access)
	}
	// A balancer may choose for each connection rather than for each request.
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: trust, DisableCompression: true, DisableKeepAlives: true}
	session := bare.HTTP(transport, direct.URL, direct.Header, bare.Hooks{})
	defer session.Close()
	accepted, refused, evidence := pingNewSession(ctx, session, s.set.Secrets.Scrub)
	if refused == 0 {
		return nil
	}
	return &MisroutedError{s.Title, analysis.Misrouted(accepted, refused, evidence)}
}

// pingNewSession opens the session, and counts the pings that are accepted and those told that it is unknown.
func pingNewSession(ctx context.Context, session *bare.Session, scrub func(string) string) (accepted, refused int, evidence []string) {
	session.Initialize(ctx, mcpwire.NewestSession)
	if session.ID == "" {
		return 0, 0, nil
	}
	defer session.Delete(ctx)
	own := session.ID
	session.ID = unissued(own)
	unknown := refusalOf(session.Do(ctx, bare.Request{Method: "ping"}), session.ID)
	session.ID = own
	evidence = []string{"sent  initialize, and then ping after ping on its session"}
	for range routingPings {
		a := session.Do(ctx, bare.Request{Method: "ping"})
		// Without a 404, only the words that an unknown session gets tell its refusal from a tool's.
		if a.Stale || unknown != "" && refusalOf(a, own) == unknown {
			refused++
		} else if a.Status/100 == 2 {
			accepted++
		}
		if len(evidence) <= 4 {
			line := strings.TrimSpace(fmt.Sprintf("got   HTTP %d %s", a.Status, text.Line(scrub(a.Text), 80)))
			if replica := a.Header.Get(journal.ReplicaHeader); replica != "" {
				line += ", from replica " + text.Line(replica, 4)
			}
			evidence = append(evidence, line)
		}
	}
	return accepted, refused, evidence
}

// unissued returns an id of the same form, which no replica knows.
func unissued(id string) string {
	last := "0"
	if strings.HasSuffix(id, last) {
		last = "1"
	}
	return id[:len(id)-1] + last
}

// refusalOf describes an answer that refuses a session, whichever it was, or returns "" for any other.
func refusalOf(a bare.Answer, id string) string {
	words := strings.ToLower(strings.ReplaceAll(a.Text, id, ""))
	if a.OK() || a.Status == 0 || !strings.Contains(words, "session") {
		return ""
	}
	return fmt.Sprint(a.Status, a.Code, words)
}

package reference

import (
	"crypto/rand"
	"net/http"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
)

// keptForResume is how long a reply waits to be fetched.
const keptForResume = time.Minute

// polls reports whether to end m's stream before its reply, as only 2025-11-25 allows.
func (t *streamable) polls(s *session, m message) bool {
	return m.tool() == "resume"+t.suffix() && s.getRevision() == mcp.ProtocolVersion20251125
}

// park gives the client an event id and hangs up. The reply waits for a GET that names the id.
func (t *streamable) park(w http.ResponseWriter, s *session, m message) {
	id, reply := rand.Text(), make(chan any, 1)
	s.parked.Store(id, reply)
	work := t.admit(s, m, func(any) {})
	go func() { // it ends with its session
		defer s.parked.Delete(id)
		reply <- work()
		_ = sleep(s.ctx, keptForResume)
	}()
	openEvents(w, "id: "+id+"\nretry: 100\ndata: \n\n")
}

// resume reports false if the request names no parked reply.
func (s *session) resume(w http.ResponseWriter, r *http.Request) bool {
	id := r.Header.Get("Last-Event-ID")
	parked, found := s.parked.Load(id)
	if !found {
		return false
	}
	events := openEvents(w, "")
	events.before = "id: " + id + ".1\n" + events.before
	select {
	case <-r.Context().Done():
	case reply := <-parked.(chan any):
		if s.parked.Delete(id); reply != nil {
			events.send(reply)
		}
	}
	return true
}

package reference

import "net/http"

// legacySSE is the HTTP+SSE transport of 2024-11-05. A session lasts as long as
// its stream.
type legacySSE struct {
	*core
	sessions registry[duplex]
}

func (t *legacySSE) stream(w http.ResponseWriter, r *http.Request) {
	d := &duplex{session: t.newSession(r.Context()), core: t.core}
	defer d.end()
	d.gate.Lock() // the client may POST as soon as it has read the endpoint
	id := t.sessions.add(d)
	defer t.sessions.remove(id)
	d.out = openEvents(w, "event: endpoint\ndata: /message?sessionId="+id+"\n\n")
	d.gate.Unlock()
	d.run()
}

func (t *legacySSE) post(w http.ResponseWriter, r *http.Request) {
	body, ok := readBody(w, r)
	if !ok {
		return
	}
	switch d := t.sessions.find(w, r.URL.Query().Get("sessionId")); {
	case d == nil:
	case d.accept(body):
		w.WriteHeader(http.StatusAccepted)
	default:
		http.Error(w, "Session not found", http.StatusNotFound)
	}
}

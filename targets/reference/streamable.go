package reference

import (
	"context"
	"encoding/json"
	"net/http"
	"strconv"
	"sync"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/tidwall/gjson"
)

// streamable is the Streamable HTTP transport, with sessions up to 2025-11-25
// and without from 2026-07-28.
type streamable struct {
	*core
	sessions registry[session]
}

func (t *streamable) post(w http.ResponseWriter, r *http.Request) {
	body, ok := readBody(w, r)
	if !ok {
		return
	}
	m := peek(body)
	modern := m.isModern() || mcp.IsModernProtocol(r.Header.Get(mcp.HeaderProtocolVersion))
	switch {
	case !gjson.ValidBytes(body):
		writeJSON(w, http.StatusBadRequest, message{}.failure(mcp.PARSE_ERROR, "The body is not JSON"))
	case t.modernOnly && (!modern || m.method == string(mcp.MethodInitialize)):
		writeJSON(w, http.StatusBadRequest, t.tooOld(m))
	case m.method == string(mcp.MethodInitialize) && (!m.isModern() || !mcp.IsModernProtocol(t.Protocol)):
		t.initialize(w, r, m)
	case modern && mcp.IsModernProtocol(t.Protocol):
		t.postModern(w, r, m)
	default:
		// The call belongs to the session, so a client that hangs up does not cancel it.
		if s := t.session(w, r); s != nil && t.polls(s, m) {
			t.park(w, s, m)
		} else if s != nil {
			t.answer(w, s, m, sessionStatus)
		}
	}
}

func (t *streamable) initialize(w http.ResponseWriter, r *http.Request, m message) {
	if id := r.Header.Get(mcp.HeaderSessionID); id != "" && t.sessions.find(w, id) == nil {
		return
	}
	s := t.newSession(t.life)
	reply := t.admit(s, m, nil)()
	if _, ok := reply.(mcp.JSONRPCResponse); !ok {
		s.end()
		writeJSON(w, http.StatusBadRequest, reply)
		return
	}
	w.Header().Set(mcp.HeaderSessionID, t.sessions.add(s))
	writeJSON(w, http.StatusOK, reply)
}

func (t *streamable) postModern(w http.ResponseWriter, r *http.Request, m message) {
	if m.id == "" && !m.isBatch() {
		w.WriteHeader(http.StatusAccepted)
		return
	}
	params := json.RawMessage(gjson.GetBytes(m.raw, "params").Raw)
	if m.revision == "" {
		writeJSON(w, http.StatusBadRequest, m.failure(mcp.INVALID_PARAMS, "_meta lacks "+mcp.MetaKeyProtocolVersion))
	} else if r.Header.Get(mcp.HeaderProtocolVersion) != m.revision {
		writeJSON(w, http.StatusBadRequest, m.failure(mcp.HEADER_MISMATCH, mcp.HeaderProtocolVersion+" does not match _meta"))
	} else if err := mcp.ValidateStandardHeaders(r.Header.Get, m.revision, mcp.MCPMethod(m.method), params); err != nil {
		writeJSON(w, http.StatusBadRequest, m.failure(mcp.HEADER_MISMATCH, err.Error()))
	} else if err := t.checkParamHeaders(r, m, params); err != nil {
		writeJSON(w, http.StatusBadRequest, m.failure(mcp.HEADER_MISMATCH, err.Error()))
	} else {
		s := t.newSession(r.Context()) // here, hanging up is how a client cancels
		defer s.end()
		t.answer(w, s, m, modernStatus)
	}
}

func (t *streamable) checkParamHeaders(r *http.Request, m message, params json.RawMessage) error {
	if name := m.tool(); name == "region"+t.suffix() {
		return mcp.ValidateParamHeaders(r.Header.Get, &t.mcp.GetTool(name).Tool, params)
	}
	return nil
}

func (t *streamable) answer(w http.ResponseWriter, s *session, m message, statusOf func(message, any) int) {
	var events *outlet
	var once sync.Once // the calls of a batch share the stream
	open := func() { once.Do(func() { events = openEvents(w, "") }) }
	work := t.admit(s, m, func(notification any) {
		open()
		events.send(notification)
	})
	if t.streamsEarly(m) {
		open()
	}
	switch reply := work(); {
	case reply == nil && (m.isRequest() || events != nil):
		open() // cancelled: a stream that ends with no reply
	case reply == nil:
		w.WriteHeader(http.StatusAccepted)
	case events != nil:
		events.flushed = func() {} // the reply leaves together with the end of the stream
		events.send(reply)
	default:
		writeJSON(w, statusOf(m, reply), reply)
	}
}

func (t *streamable) streamsEarly(m message) bool {
	name := m.tool()
	return name != "" && (t.SSEReplies || name == "wait"+t.suffix() && gjson.GetBytes(m.raw, "params.arguments.stream").Type == gjson.True)
}

// sessionStatus is never 404, which would say that the session is gone.
func sessionStatus(m message, reply any) int {
	if _, failed := reply.(mcp.JSONRPCError); failed && !m.isRequest() {
		return http.StatusBadRequest
	}
	return http.StatusOK
}

func modernStatus(m message, reply any) int {
	failure, failed := reply.(mcp.JSONRPCError)
	switch {
	case !failed:
		return http.StatusOK
	case !m.isRequest():
		return http.StatusBadRequest
	case failure.Error.Code == mcp.INTERNAL_ERROR:
		return http.StatusOK
	case failure.Error.Code == mcp.METHOD_NOT_FOUND:
		return http.StatusNotFound
	}
	return http.StatusBadRequest
}

func (t *streamable) get(w http.ResponseWriter, r *http.Request) {
	if s := t.session(w, r); s != nil && !s.resume(w, r) {
		ctx, cancel := context.WithCancel(r.Context())
		defer cancel()
		defer context.AfterFunc(t.stopping, cancel)()
		events := openEvents(w, "")
		defer events.keepAlive()()
		s.publish(ctx, nil, events.send)
	}
}

func (t *streamable) delete(w http.ResponseWriter, r *http.Request) {
	if s := t.session(w, r); s != nil {
		t.sessions.remove(r.Header.Get(mcp.HeaderSessionID))
		s.end()
	}
}

// session answers the request itself if it returns nil. A lost session comes
// before a bad revision: after a restart on an older one, the client must hear 404.
func (t *streamable) session(w http.ResponseWriter, r *http.Request) *session {
	revision := r.Header.Get(mcp.HeaderProtocolVersion)
	if t.modernOnly || mcp.IsModernProtocol(revision) && revision == t.Protocol {
		w.Header().Set("Allow", http.MethodPost)
		http.Error(w, "This revision has only POST", http.StatusMethodNotAllowed)
		return nil
	}
	s := t.sessions.find(w, r.Header.Get(mcp.HeaderSessionID))
	if s != nil && revision != "" && (!mcp.IsValidProtocolVersion(revision) || revision > t.Protocol) {
		http.Error(w, "Unsupported protocol version", http.StatusBadRequest)
		return nil
	}
	return s
}

func writeJSON(w http.ResponseWriter, status int, body any) {
	encoded := encode(body)
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Content-Length", strconv.Itoa(len(encoded)))
	w.WriteHeader(status)
	_, _ = w.Write(encoded) // the client has gone
}

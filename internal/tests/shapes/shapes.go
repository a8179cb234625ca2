// Package shapes is the table of what a server may legally put on the wire, by the
// specification of each revision. Everything of ours that reads the wire is tested against it.
package shapes

import (
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"

	"github.com/tidwall/gjson"

	"github.com/mcpquake/mcpquake/internal/mcpwire"
)

// Shape is one legal way to answer a tool call.
type Shape struct {
	Name, Revision string
	// Body frames the reply: REPLY stands for it, HEAD and TAIL for its halves, and NOTE for a notification.
	Body string
	// Type is the Content-Type; by default that of an event stream.
	Type string
	// Resumed, if set, is the stream that a GET after the event id 1 gets.
	Resumed string
	// Cut ends the first stream by closing its connection.
	Cut  bool
	Gzip bool
	// Cursor leads to the second page of tools, which has the one to call.
	Cursor string
	// Rounds is how often a call is answered with input_required first.
	Rounds int
}

const (
	json, event = "application/json", "data: REPLY\n\n"
	session     = mcpwire.NewestSession
)

// All are the shapes over HTTP. Those of 2024-11-05 are over HTTP+SSE.
var All = []Shape{
	{Name: "JSON", Revision: session, Type: json + "; charset=utf-8", Body: "\n REPLY\n", Cursor: "next"},
	{Name: "gzip", Revision: session, Type: json, Body: "REPLY", Gzip: true},
	{Name: "a named event", Revision: session, Body: "event: message\n" + event},
	{Name: "a media type in capitals", Revision: session, Type: "Text/Event-Stream; charset=UTF-8", Body: event},
	{Name: "CRLF", Revision: mcpwire.Structured, Body: "data: NOTE\r\n\r\ndata: REPLY\r\n\r\n"},
	{Name: "CR", Revision: mcpwire.Structured, Body: "data: NOTE\r\rdata: REPLY\r\r"},
	{Name: "a byte order mark", Revision: session, Body: "\uFEFF" + event},
	{Name: "comments and unknown fields", Revision: session, Body: ": hello\n\n: again\nx: y\ndata:REPLY\n\n"},
	{Name: "data on two lines", Revision: session, Body: "data: HEAD\ndata: TAIL\n\n"},
	{Name: "an event of another name", Revision: session, Body: "event: heartbeat\ndata: {\"id\":null,\"error\":{}}\n\n" + event},
	{Name: "a priming event", Revision: session, Body: "id: 1\ndata:\n\nid: 2\n" + event},
	{Name: "a batch in JSON", Revision: mcpwire.Batching, Type: json, Body: "[REPLY]"},
	{Name: "batches in events", Revision: mcpwire.Batching, Body: "data: [NOTE,NOTE]\n\ndata: [REPLY]\n\n"},
	{Name: "resumption", Revision: mcpwire.Batching, Body: "id: 1\ndata: NOTE\n\n", Resumed: "id: 2\n" + event},
	{Name: "polling", Revision: session, Body: "id: 1\nretry: 10\ndata:\n\n", Resumed: "id: 2\n" + event},
	{Name: "polling after a cut", Revision: session, Body: "id: 1\nretry: 10\ndata:\n\n", Cut: true, Resumed: "id: 2\n" + event},
	{Name: "an empty cursor", Revision: mcpwire.Modern, Type: json, Body: "REPLY"},
	{Name: "rounds of input", Revision: mcpwire.Modern, Body: "data: NOTE\n\n" + event, Rounds: 2},
	{Name: "HTTP+SSE", Revision: mcpwire.Oldest, Body: "event: message\r\ndata: NOTE\r\n\r\n: hello\r\n\r\ndata: HEAD\r\ndata: TAIL\r\n\r\n"},
}

// Tool echoes its arguments. On 2026-07-28 it wants its integer n in a header too.
const Tool = "echo"

const note = `{"jsonrpc":"2.0","method":"notifications/message","params":{"level":"info","data":"working"}}`

// Server serves one shape, to one call at a time.
type Server struct {
	Shape
	mu     sync.Mutex
	parked string
	stream chan string
}

// Frame lays a reply out as body says.
func Frame(body, reply string) string {
	head, tail, _ := strings.Cut(reply, ",")
	return strings.NewReplacer("REPLY", reply, "HEAD", head+",", "TAIL", tail, "NOTE", note).Replace(body)
}

// Answer returns the reply to a message, or "" if none is due.
func (s Shape) Answer(m gjson.Result) string {
	member := `"error":{"code":-32601,"message":"no such method"}`
	switch method, modern, round := m.Get("method").Str, s.Revision == mcpwire.Modern, int(m.Get("params.requestState").Int()); {
	case !m.Get("id").Exists():
		return ""
	case method == "initialize" && !modern:
		member = fmt.Sprintf(`"result":{"protocolVersion":%q,"capabilities":{"tools":{}},"serverInfo":{"name":"shapes","version":"1"}}`, s.Revision)
	case method == "server/discover" && modern:
		member = s.result(`"supportedVersions":["` + mcpwire.Modern + `"],"capabilities":{"tools":{}}`)
	case method == "tools/list" && (modern || s.Cursor != "") && !m.Get("params.cursor").Exists():
		member = s.result(fmt.Sprintf(`"tools":[],"nextCursor":%q`, s.Cursor))
	case method == "tools/list":
		member = s.result(`"tools":[{"name":"echo","inputSchema":{"type":"object","properties":{"n":{"type":"integer","x-mcp-header":"N"}}}}]`)
	case method == "tools/call" && round < s.Rounds:
		member = fmt.Sprintf(`"result":{"resultType":"input_required","requestState":"%d"}`, round+1)
	case method == "tools/call":
		member = s.result(fmt.Sprintf(`"content":[{"type":"text","text":%q}]`, m.Get("params.arguments.text").Str))
	}
	return `{"jsonrpc":"2.0","id":` + m.Get("id").Raw + "," + member + "}"
}

func (s Shape) result(members string) string {
	if s.Revision == mcpwire.Modern {
		members += `,"resultType":"complete","ttlMs":0,"cacheScope":"public"`
	}
	return `"result":{` + members + "}"
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	m := gjson.ParseBytes(body)
	reply, call := s.Answer(m), m.Get("method").Str == "tools/call"
	w.Header().Set("Content-Type", mcpwire.EventStream)
	switch {
	case s.Revision == mcpwire.Oldest:
		s.serveSSE(w, r, reply)
	case r.Header.Get(mcpwire.LastEventHeader) == "1":
		s.mu.Lock()
		defer s.mu.Unlock()
		_, _ = io.WriteString(w, s.parked)
	case r.Method != http.MethodPost:
		w.WriteHeader(http.StatusMethodNotAllowed)
	case reply == "":
		w.WriteHeader(http.StatusAccepted)
	case call && s.Revision == mcpwire.Modern && r.Header.Get("Mcp-Param-N") != m.Get("params.arguments.n").Raw:
		http.Error(w, `{"error":{"code":-32020,"message":"Mcp-Param-N is not the argument"}}`, http.StatusBadRequest)
	case call:
		s.serveCall(w, reply)
	default:
		w.Header().Set("Content-Type", json)
		if m.Get("method").Str == "initialize" {
			w.Header().Set(mcpwire.SessionHeader, "s")
		}
		_, _ = io.WriteString(w, reply)
	}
}

func (s *Server) serveCall(w http.ResponseWriter, reply string) {
	s.mu.Lock()
	s.parked = Frame(s.Resumed, reply)
	s.mu.Unlock()
	if s.Type != "" {
		w.Header().Set("Content-Type", s.Type)
	}
	var out io.Writer = w
	if s.Gzip {
		w.Header().Set("Content-Encoding", "gzip")
		zip := gzip.NewWriter(w)
		defer zip.Close()
		out = zip
	}
	_, _ = io.WriteString(out, Frame(s.Body, reply))
	if s.Cut {
		w.(http.Flusher).Flush()
		panic(http.ErrAbortHandler)
	}
}

func (s *Server) serveSSE(w http.ResponseWriter, r *http.Request, reply string) {
	s.mu.Lock()
	if r.Method == http.MethodGet {
		s.stream = make(chan string, 8)
		s.stream <- "event: endpoint\ndata: ?session=s\n\n"
	}
	stream := s.stream
	s.mu.Unlock()
	switch {
	case r.Method == http.MethodGet:
	case !r.URL.Query().Has("session"):
		w.WriteHeader(http.StatusMethodNotAllowed)
		return
	default:
		w.WriteHeader(http.StatusAccepted)
		if reply != "" {
			stream <- Frame(s.Body, reply)
		}
		return
	}
	for {
		select {
		case text := <-stream:
			_, _ = io.WriteString(w, text)
			w.(http.Flusher).Flush()
		case <-r.Context().Done():
			return
		}
	}
}

package audittest

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
	"time"
)

// gateway has a stdio front and an HTTP upstream, and shares no code with the
// product. It is sound unless it is given a defect.
type gateway struct {
	upstream, defect string
	client           *http.Client
	lastID           atomic.Int64
	previous         atomic.Pointer[message]
	// renewed counts the calls that were answered after the second handshake.
	handshakes, renewed atomic.Int64

	mu      sync.Mutex // held through a handshake
	session string
}

type message struct {
	Version string          `json:"jsonrpc"`
	ID      json.RawMessage `json:"id,omitempty"`
	Method  string          `json:"method,omitempty"`
	Params  json.RawMessage `json:"params,omitempty"`
	Result  json.RawMessage `json:"result,omitempty"`
	Error   any             `json:"error,omitempty"`
}

const revision = "2025-11-25"

var errStale = errors.New("the session is gone")

func gatewayMain(args []string) {
	flags := flag.NewFlagSet("gateway", flag.ExitOnError)
	defect := flags.String("defect", "", "")
	_ = flags.Parse(args)
	g := &gateway{upstream: flags.Arg(0), defect: *defect,
		client: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 256, DisableKeepAlives: *defect == "connection-per-call"}}}

	var calls sync.WaitGroup
	var cancels sync.Map
	for input := json.NewDecoder(os.Stdin); ; {
		var m message
		if input.Decode(&m) != nil {
			break
		}
		if m.ID == nil {
			var notice struct{ RequestID json.RawMessage }
			_ = json.Unmarshal(m.Params, &notice)
			if cancel, ok := cancels.Load(string(notice.RequestID)); ok {
				cancel.(context.CancelFunc)()
			}
			continue
		}
		ctx, cancel := context.WithCancel(context.Background())
		cancels.Store(string(m.ID), cancel)
		calls.Go(func() {
			defer cancels.Delete(string(m.ID))
			if reply, ok := g.answer(ctx, m); ok {
				reply.Version, reply.ID = "2.0", m.ID
				_ = json.NewEncoder(os.Stdout).Encode(reply)
			}
		})
	}
	calls.Wait()
	_, _, _ = g.exchange(context.Background(), http.MethodDelete, g.session, message{})
}

func (g *gateway) answer(ctx context.Context, request message) (reply message, ok bool) {
	switch request.Method {
	case "initialize":
		return message{Result: []byte(`{"protocolVersion":"` + revision + `","capabilities":{"tools":{}},"serverInfo":{"name":"go","version":"1"}}`)}, true
	case "tools/list", "tools/call":
	default:
		return message{Error: map[string]any{"code": -32601, "message": "Method not found"}}, true
	}
	if g.defect == "deaf" && g.lastID.Load() > 50 || g.defect == "hangs-once-recovered" && g.renewed.Load() > 8 {
		return reply, false
	}
	reply, err := g.call(ctx, request)
	if err != nil {
		return message{Error: map[string]any{"code": -32603, "message": err.Error()}}, ctx.Err() == nil && g.defect != "lose-calls"
	}
	if g.handshakes.Load() > 1 {
		g.renewed.Add(1)
	}
	if g.defect == "cross-replies" && request.Method == "tools/call" {
		if earlier := g.previous.Swap(new(reply)); earlier != nil && g.lastID.Load()%7 == 0 {
			reply = *earlier
		}
	}
	return reply, true
}

func (g *gateway) call(ctx context.Context, request message) (reply message, err error) {
	dead := ""
	for range 10 {
		var session string
		if session, err = g.current(dead); err == nil {
			reply, err = g.send(ctx, session, request)
		}
		switch {
		case errors.Is(err, errStale) && g.defect != "dead-session":
			dead = session
		case err != nil && ctx.Err() == nil && g.defect == "resend":
			time.Sleep(200 * time.Millisecond)
		default:
			return reply, err
		}
	}
	return reply, err
}

// current returns a session other than dead.
func (g *gateway) current(dead string) (string, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.session != "" && g.session != dead && (g.defect != "storm" || dead == "") {
		return g.session, nil
	}
	_, session, err := g.exchange(context.Background(), http.MethodPost, "", message{ID: []byte("0"), Method: "initialize",
		Params: []byte(`{"protocolVersion":"` + revision + `","capabilities":{},"clientInfo":{"name":"go","version":"1"}}`)})
	if err == nil {
		_, _, err = g.exchange(context.Background(), http.MethodPost, session, message{Method: "notifications/initialized"})
	}
	if err != nil {
		// Only the text, or a 404 here would pass for one on the call.
		return "", errors.New("handshake: " + err.Error())
	}
	g.session = session
	g.handshakes.Add(1)
	return session, nil
}

func (g *gateway) send(ctx context.Context, session string, request message) (message, error) {
	request.ID = fmt.Append(nil, g.lastID.Add(1))
	reply, _, err := g.exchange(ctx, http.MethodPost, session, request)
	if ctx.Err() != nil {
		_, _, _ = g.exchange(context.Background(), http.MethodPost, session,
			message{Method: "notifications/cancelled", Params: fmt.Appendf(nil, `{"requestId":%s}`, request.ID)})
	}
	return reply, err
}

func (g *gateway) exchange(ctx context.Context, method, session string, m message) (reply message, issued string, err error) {
	var body []byte
	if m.Version = "2.0"; method == http.MethodPost {
		body, _ = json.Marshal(m)
	}
	request, err := http.NewRequestWithContext(ctx, method, g.upstream, bytes.NewReader(body))
	if err != nil {
		return reply, "", err
	}
	request.Header = http.Header{"Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}}
	if session != "" {
		request.Header.Set("Mcp-Session-Id", session)
		request.Header.Set("Mcp-Protocol-Version", revision)
	}
	response, err := g.client.Do(request)
	if err != nil {
		return reply, "", err
	}
	defer response.Body.Close()
	body, err = io.ReadAll(response.Body)
	switch {
	case response.StatusCode == http.StatusNotFound:
		return reply, "", errStale
	case response.StatusCode >= 300:
		return reply, "", errors.New(response.Status)
	case err != nil || m.ID == nil:
		return reply, "", err
	}
	for lines := bufio.NewScanner(bytes.NewReader(body)); lines.Scan(); {
		var found message
		if json.Unmarshal(bytes.TrimPrefix(lines.Bytes(), []byte("data:")), &found) == nil && bytes.Equal(found.ID, m.ID) {
			return found, response.Header.Get("Mcp-Session-Id"), nil
		}
	}
	return reply, "", errors.New("the response held no reply")
}

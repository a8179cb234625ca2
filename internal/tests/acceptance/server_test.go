//go:build linux

package acceptance

import (
	"bufio"
	"bytes"
	"crypto/rand"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// server is an MCP server as a stranger might write one, with the quirks that real ones have.
type server struct {
	log                                   *os.File
	stale, token                          string
	writeOnly, replicas, noState, hangsUp bool
	host                                  string
	opens, leaks                          int
	freezeAt, crashAt                     int64

	calls    atomic.Int64
	requests atomic.Int64
	frozen   sync.RWMutex
	sessions sync.Map
	leaked   sync.Map
}

func serve(args []string) {
	var s server
	f := flag.NewFlagSet("server", flag.ExitOnError)
	port, log := f.String("port", "", ""), f.String("log", os.DevNull, "")
	banner, stubborn, daemon := f.Bool("banner", false, ""), f.Bool("stubborn", false, ""), f.Bool("daemon", false, "")
	f.StringVar(&s.stale, "stale", "404", "the answer to an unknown session: 404, 400 or 200")
	f.StringVar(&s.token, "token", "", "the prefix of the tokens that it accepts")
	f.BoolVar(&s.writeOnly, "write-only", false, "")
	f.BoolVar(&s.hangsUp, "hangs-up", false, "close the connection after each reply")
	f.StringVar(&s.host, "host", "", "the Host header that it requires")
	f.BoolVar(&s.replicas, "replicas", false, "")
	f.BoolVar(&s.noState, "stateless", false, "")
	f.Int64Var(&s.freezeAt, "freeze-at", 0, "")
	f.Int64Var(&s.crashAt, "crash-at", 0, "")
	f.IntVar(&s.opens, "opens", 0, "how many files each call needs")
	f.IntVar(&s.leaks, "leaks", 0, "the KiB that each call keeps")
	ballast := f.Int("ballast", 0, "the MiB that it holds")
	_ = f.Parse(args)
	defer runtime.KeepAlive(bytes.Repeat([]byte{1}, *ballast<<20))
	s.log, _ = os.OpenFile(*log, os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
	if *banner {
		fmt.Println("Welcome to the server!")
	}
	if *stubborn {
		signal.Ignore(syscall.SIGTERM)
		defer time.Sleep(time.Hour)
	}
	if *daemon {
		_ = exec.Command("sh", "-c", "setsid sleep 3600 </dev/null >/dev/null 2>&1 &").Run()
	}
	if *port != "" {
		fmt.Fprintln(os.Stderr, http.ListenAndServe("127.0.0.1:"+*port, &s))
		return
	}
	var out sync.Mutex
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		m := parse(lines.Bytes())
		go func() {
			if reply := s.answer(m); reply != "" {
				out.Lock()
				defer out.Unlock()
				fmt.Println(reply)
			}
		}()
	}
}

type message struct {
	ID     json.RawMessage
	Method string
	Params struct{ Arguments json.RawMessage }
}

func parse(data []byte) (m message) {
	_ = json.Unmarshal(data, &m)
	return m
}

func (s *server) answer(m message) string {
	fmt.Fprintln(s.log, m.Method)
	result := `"error":{"code":-32601,"message":"no such method"}`
	switch m.Method {
	case "initialize":
		result = `"result":{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"stranger","version":"1"}}`
	case "tools/list":
		result = fmt.Sprintf(`"result":{"tools":[{"name":"erase","inputSchema":{"type":"object"}},`+
			`{"name":"look","inputSchema":{"type":"object"},"annotations":{"readOnlyHint":%t}}]}`, !s.writeOnly)
	case "tools/call":
		if s.leaks > 0 {
			s.leaked.Store(new(bytes.Repeat([]byte{1}, s.leaks<<10)), nil)
		}
		for range s.opens {
			file, err := os.Open(os.DevNull)
			if err != nil {
				return `{"jsonrpc":"2.0","id":` + string(m.ID) + `,"error":{"code":-32603,"message":"internal error"}}`
			}
			defer file.Close()
		}
		s.work()
		text, _ := json.Marshal(string(m.Params.Arguments))
		result = `"result":{"content":[{"type":"text","text":` + string(text) + `}]}`
	}
	if m.ID == nil {
		return ""
	}
	return `{"jsonrpc":"2.0","id":` + string(m.ID) + `,` + result + `}`
}

func (s *server) work() {
	switch s.calls.Add(1) {
	case s.freezeAt:
		s.frozen.Lock()
		time.Sleep(2 * time.Second)
		s.frozen.Unlock()
	case s.crashAt:
		fmt.Fprintln(os.Stderr, "fatal: out of cheese")
		os.Exit(9)
	}
	s.frozen.RLock()
	defer s.frozen.RUnlock()
	// Slow enough that a closed loop leaves the machine to other tests.
	time.Sleep(40 * time.Millisecond)
}

func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	m, id := parse(body), r.Header.Get("Mcp-Session-Id")
	w.Header().Set("Content-Type", "application/json")
	if s.hangsUp {
		w.Header().Set("Connection", "close")
	}
	var replica int64
	if s.replicas && m.Method == "tools/call" {
		replica = s.requests.Add(1) % 2
	}
	_, known := s.sessions.Load(id)
	switch given := r.Header.Get("Authorization"); {
	case s.token != "" && !strings.HasPrefix(given, "Bearer "+s.token):
		http.Error(w, "not accepted: "+given, http.StatusUnauthorized)
	case s.host != "" && r.Host != s.host:
		w.WriteHeader(http.StatusMisdirectedRequest)
	case r.Method == http.MethodGet:
		w.WriteHeader(http.StatusMethodNotAllowed)
	case m.Method == "initialize":
		if id = rand.Text(); !s.noState {
			s.sessions.Store(id, true)
			w.Header().Set("Mcp-Session-Id", id)
		}
		fmt.Fprint(w, s.answer(m))
	case id == "" && !s.noState:
		http.Error(w, "initialize first", http.StatusBadRequest)
	case !s.noState && (!known || replica == 1):
		w.WriteHeader(map[string]int{"404": 404, "400": 400, "200": 200}[s.stale])
		fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,"error":{"code":-32000,"message":"unknown session"}}`, append(m.ID, "null"[min(4, 4*len(m.ID)):]...))
	case r.Method == http.MethodDelete:
		s.sessions.Delete(id)
	case m.ID == nil:
		s.answer(m)
		w.WriteHeader(http.StatusAccepted)
	default:
		fmt.Fprint(w, s.answer(m))
	}
}

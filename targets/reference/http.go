package reference

import (
	"bufio"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log"
	"mime"
	"net"
	"net/http"
	"net/http/pprof"
	"sync"
	"time"
)

// maxStreams lets one HTTP/2 connection carry any load that the suite offers.
const maxStreams = 1 << 17

func (c *core) serveHTTP() error {
	mux := http.NewServeMux()
	guard := newGuard(c.Options, mux)
	path := "/mcp"
	if c.Transport == "sse" {
		path = "/sse"
		t := &legacySSE{core: c}
		mux.Handle("GET /sse", guard.bearer(t.stream))
		mux.Handle("POST /message", guard.bearer(t.post))
	} else {
		t := &streamable{core: c}
		mux.Handle("POST /mcp", guard.bearer(t.post))
		mux.Handle("GET /mcp", guard.bearer(t.get))
		mux.Handle("DELETE /mcp", guard.bearer(t.delete))
	}
	if c.Pprof {
		mux.HandleFunc("/debug/pprof/", pprof.Index)
		mux.HandleFunc("/debug/pprof/profile", pprof.Profile)
		mux.HandleFunc("/debug/pprof/trace", pprof.Trace)
	}
	srv := &http.Server{
		Handler:           localOrigin(mux),
		ReadHeaderTimeout: time.Minute,
		HTTP2:             &http.HTTP2Config{MaxConcurrentStreams: maxStreams},
		ErrorLog:          log.New(io.Discard, "", 0), // broken connections are the order of the day
	}
	if c.Cookie {
		srv.Handler = withCookie(srv.Handler)
	}
	scheme, serve := "http", srv.Serve
	if c.TLS {
		var err error
		if srv.TLSConfig, err = tlsConfig(c.Options); err != nil {
			return err
		}
		scheme, serve = "https", func(l net.Listener) error { return srv.ServeTLS(l, "", "") }
	}
	listener, err := net.Listen("tcp", c.Addr)
	if err != nil {
		return fmt.Errorf("--addr: %w", err)
	}
	base := scheme + "://" + listener.Addr().String()
	if c.OAuth {
		fmt.Fprintf(c.Stderr, "Get tokens with: curl -d user=0 %s/grant\nRefresh them at: %[1]s/token\n"+
			"Or use client credentials there: the id user-0, the secret %s\n", base, clientSecret)
	}
	fmt.Fprintln(c.Stdout, base+path)

	failed := make(chan error, 1)
	go func() {
		failed <- serve(listener)
		c.stop()
	}()
	<-c.stopping.Done()
	ctx, cancel := context.WithTimeout(context.Background(), drainLimit)
	defer cancel()
	if srv.Shutdown(ctx) != nil {
		srv.Close()
	}
	if err := <-failed; !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

func withCookie(next http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Cookie") == "" {
			w.Header().Set("Set-Cookie", "replica=1; Path=/")
		}
		next.ServeHTTP(w, r)
	}
}

// A registry holds the live sessions under ids that no other process will know.
type registry[S any] struct{ byID sync.Map }

func (r *registry[S]) add(s *S) (id string) {
	id = rand.Text()
	r.byID.Store(id, s)
	return id
}

func (r *registry[S]) remove(id string) { r.byID.Delete(id) }

// find answers the request itself if it returns nil.
func (r *registry[S]) find(w http.ResponseWriter, id string) *S {
	if s, ok := r.byID.Load(id); ok {
		return s.(*S)
	}
	if id == "" {
		http.Error(w, "Missing session ID", http.StatusBadRequest)
	} else {
		http.Error(w, "Session not found", http.StatusNotFound)
	}
	return nil
}

// readBody answers the request itself if it reports false.
func readBody(w http.ResponseWriter, r *http.Request) ([]byte, bool) {
	if kind, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); kind != "application/json" {
		http.Error(w, "Content-Type must be application/json", http.StatusUnsupportedMediaType)
		return nil, false
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxRequest))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		http.Error(w, fmt.Sprintf("A message may be up to %d MiB", maxRequest>>20), http.StatusRequestEntityTooLarge)
	} else if err != nil {
		http.Error(w, "The body was cut short", http.StatusBadRequest)
	}
	return body, err == nil
}

// openEvents starts an event stream with preamble, and flushes the headers. The
// outlet must not be used after the handler returns.
func openEvents(w http.ResponseWriter, preamble string) *outlet {
	w.Header().Set("Content-Type", "text/event-stream")
	w.Header().Set("Cache-Control", "no-cache")
	w.Header().Set("X-Accel-Buffering", "no")
	_, _ = io.WriteString(w, preamble)
	flush := w.(http.Flusher).Flush
	flush()
	// w has a buffer of its own.
	return &outlet{before: "event: message\ndata: ", after: "\n\n", out: bufio.NewWriterSize(w, 256), flushed: flush}
}

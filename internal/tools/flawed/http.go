package main

import (
	"bytes"
	"compress/gzip"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io"
	"log"
	"net/http"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
)

// visitor is a session over HTTP.
type visitor struct {
	session
	listened atomic.Bool
	// outbox holds what is waiting for the GET stream.
	outbox chan object
	ended  chan struct{}

	mu sync.Mutex
	// replies are numbered from 1, and each had a stream of its own.
	replies []object
}

var (
	visitors, byRequestID sync.Map
	visited, wedged       atomic.Bool
	stopping              = make(chan struct{})

	hoardMu sync.Mutex
	hoard   []any
)

func keep(flaw string, thing func() any) {
	if has(flaw) {
		hoardMu.Lock()
		defer hoardMu.Unlock()
		hoard = append(hoard, thing())
	}
}

func openFile() any {
	file, _ := os.Open(os.DevNull)
	return file
}

func ballast() any { return bytes.Repeat([]byte{1}, 100_000) }

func serveHTTP() error {
	server := &http.Server{Addr: *listen, Handler: http.HandlerFunc(serve)}
	go feed()
	if has("no-drain") {
		return server.ListenAndServe()
	}
	go func() {
		signals := make(chan os.Signal, 1)
		signal.Notify(signals, syscall.SIGTERM)
		if <-signals; !has("waits-for-streams") {
			close(stopping)
		}
		_ = server.Shutdown(context.Background())
		os.Exit(0)
	}()
	if err := server.ListenAndServe(); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	select {}
}

func serve(w http.ResponseWriter, r *http.Request) {
	if has("redirects") && !strings.HasSuffix(r.URL.Path, "/") {
		http.Redirect(w, r, r.URL.Path+"/", http.StatusTemporaryRedirect)
		return
	}
	var m request
	body, _ := io.ReadAll(r.Body)
	_ = json.Unmarshal(body, &m) // a GET has none
	v, status := admit(w, r, m)
	switch {
	case v == nil:
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(status)
		_ = json.NewEncoder(w).Encode(failure(m.ID, -32000, "this session cannot be served"))
	case r.Method == http.MethodGet:
		v.listen(w, r)
	case r.Method == http.MethodDelete:
		if _, live := visitors.Load(r.Header.Get("Mcp-Session-Id")); live && !has("ignores-delete") {
			visitors.Delete(r.Header.Get("Mcp-Session-Id"))
			close(v.ended)
		}
	case m.ID == nil || m.Method == "":
		v.handle(m)
		w.WriteHeader(http.StatusAccepted)
	default:
		v.answer(w, r, m)
	}
}

// admit returns the request's session, or the status that refuses it.
func admit(w http.ResponseWriter, r *http.Request, m request) (*visitor, int) {
	id, user := r.Header.Get("Mcp-Session-Id"), r.Header.Get("Authorization")
	switch found, known := visitors.Load(id); {
	case wedged.Load():
		return nil, http.StatusInternalServerError
	case m.Method == "initialize" && visited.Swap(true) && has("one-client"):
		return nil, http.StatusBadRequest
	case m.Method == "initialize":
		keep("hoards-sessions", ballast)
		v := &visitor{session: session{user: user}, outbox: make(chan object, 1), ended: make(chan struct{})}
		v.notify = v.offer
		id = rand.Text()
		visitors.Store(id, v)
		w.Header().Set("Mcp-Session-Id", id)
		return v, 0
	case id == "":
		keep("hoards-strays", ballast)
		return nil, http.StatusBadRequest
	case !known && has("lost-400"):
		return nil, http.StatusBadRequest
	case !known && has("lost-200"):
		return nil, http.StatusOK
	case !known:
		return nil, http.StatusNotFound
	case found.(*visitor).user != user && !has("any-user"):
		return nil, http.StatusForbidden
	default:
		return found.(*visitor), 0
	}
}

func (v *visitor) answer(w http.ResponseWriter, r *http.Request, m request) {
	own := make(chan object, 1)
	byRequestID.Store(string(m.ID), own)
	go func() {
		reply, to := v.handle(m), own
		if latest, found := byRequestID.LoadAndDelete(string(m.ID)); found && has("routes-by-id") {
			to = latest.(chan object)
		}
		select {
		case to <- reply:
		default:
		}
		if to != own {
			own <- nil
		}
	}()
	select {
	case reply := <-own:
		v.reply(w, r, reply)
	case <-r.Context().Done():
		if wedged.Store(has("wedges-on-hang-up")); has("dies-on-hang-up") {
			log.Fatal("panic: write to a closed connection")
		}
		keep("holds-on-hang-up", openFile)
		if has("traces-on-hang-up") {
			debug.PrintStack()
		}
		for has("spins-on-hang-up") {
			runtime.Gosched()
		}
	}
}

func (v *visitor) reply(w http.ResponseWriter, r *http.Request, reply object) {
	if reply == nil {
		w.WriteHeader(http.StatusAccepted)
		return
	}
	v.mu.Lock()
	v.replies = append(v.replies, reply)
	event := frame(len(v.replies), reply)
	v.mu.Unlock()
	w.Header().Set("Content-Type", "text/event-stream")
	if !strings.Contains(r.Header.Get("Accept-Encoding"), "gzip") {
		_, _ = w.Write(event)
		return
	}
	w.Header().Set("Content-Encoding", "gzip")
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	if _, _ = packer.Write(event); has("gzip-unflushed") {
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	}
	if _ = packer.Close(); has("gzip-length") {
		packed.Truncate(packed.Len() / 2)
		w.Header().Set("Content-Length", strconv.Itoa(packed.Len()))
	}
	_, _ = packed.WriteTo(w)
}

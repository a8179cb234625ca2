package main

import (
	"encoding/json"
	"hash/crc32"
	"log"
	"sync"
	"sync/atomic"
	"time"
)

type object = map[string]any

type request struct {
	ID     json.RawMessage
	Method string
	Params struct {
		RequestID json.RawMessage
		Arguments struct{ Note string }
	}
}

type session struct {
	greeted, subscribed atomic.Bool
	// stops maps the id of a running call to a channel that ends it.
	stops  sync.Map
	notify func(object)
	user   string
}

var (
	running            atomic.Int64
	lastNote, lastUser atomic.Value
	loop               sync.Mutex
)

// handle returns the reply, or nil if none is sent.
func (s *session) handle(m request) object {
	if has("one-at-a-time") {
		loop.Lock()
		defer loop.Unlock()
	}
	result := func(value object) object { return object{"jsonrpc": "2.0", "id": m.ID, "result": value} }
	switch m.Method {
	case "initialize":
		s.greeted.Store(true)
		return result(object{"protocolVersion": "2025-11-25", "serverInfo": object{"name": "flawed", "version": "1"},
			"capabilities": object{"tools": object{"listChanged": true}, "resources": object{"subscribe": true}}})
	case "ping":
		return result(object{})
	case "resources/subscribe", "resources/unsubscribe":
		s.subscribed.Store(m.Method == "resources/subscribe")
		return result(object{})
	case "tools/list":
		if has("cries-change") {
			s.notify(object{"jsonrpc": "2.0", "method": "notifications/tools/list_changed"})
		}
		return result(object{"tools": []object{tool()}})
	case "tools/call":
		if value := s.call(m); value != nil {
			return result(value)
		}
		return nil
	case "notifications/cancelled":
		s.cancel(string(m.Params.RequestID))
	}
	if m.ID != nil && !s.greeted.Load() && has("dies-of-discover") {
		log.Fatal("expected initialize")
	}
	if m.ID == nil || m.Method == "" || has("mute") {
		return nil
	}
	return failure(m.ID, -32601, "no such method")
}

func failure(id json.RawMessage, code int, words string) object {
	return object{"jsonrpc": "2.0", "id": id, "error": object{"code": code, "message": words}}
}

func tool() object {
	schema := object{"type": "object", "properties": object{"note": object{"type": "string"}}, "required": []string{"note"}}
	described := object{"name": "repeat", "annotations": object{"readOnlyHint": true}, "inputSchema": schema, "outputSchema": schema}
	if has("untyped-schema") {
		described["outputSchema"] = object{"title": "whatever"}
	}
	return described
}

func (s *session) call(m request) object {
	defer running.Add(-1)
	if running.Add(1) > 5 && has("few-workers") {
		return object{"isError": true, "content": []object{{"type": "text", "text": "every worker is busy"}}}
	}
	note, stop := m.Params.Arguments.Note, make(chan struct{})
	lastNote.Store(note)
	lastUser.Store(s.user)
	s.stops.Store(string(m.ID), stop)
	defer s.stops.Delete(string(m.ID))
	select {
	case <-time.After(*work):
	case <-stop:
		return nil
	}
	if has("shared-variable") {
		note = lastNote.Load().(string)
	}
	user := s.user
	if has("shared-user") {
		user = lastUser.Load().(string)
	}
	value := object{"content": []object{{"type": "text", "text": note}}, "_meta": object{"account": crc32.ChecksumIEEE([]byte(user))}}
	if !has("unstructured") {
		value["structuredContent"] = object{"note": note}
	}
	return value
}

func (s *session) cancel(id string) {
	switch stop, found := s.stops.LoadAndDelete(id); {
	case found && has("dies-on-cancel"):
		log.Fatal("panic: close of a closed reply")
	case found && !has("ignores-cancel"):
		close(stop.(chan struct{}))
	}
}

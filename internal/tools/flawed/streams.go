package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"
)

func frame(id int, message object) []byte {
	data, _ := json.Marshal(message)
	if id == 0 {
		return fmt.Appendf(nil, "data: %s\n\n", data)
	}
	return fmt.Appendf(nil, "id: %d\ndata: %s\n\n", id, data)
}

// offer drops what a stream is not ready for.
func (v *visitor) offer(message object) {
	select {
	case v.outbox <- message:
	default:
	}
}

func (v *visitor) listen(w http.ResponseWriter, r *http.Request) {
	if has("get-page") {
		fmt.Fprintln(w, "This is an MCP server.")
		return
	}
	if v.listened.Swap(true) && has("get-once") {
		http.Error(w, "there is a stream already", http.StatusConflict)
		return
	}
	keep("hoards-files", openFile)
	w.Header().Set("Content-Type", "text/event-stream")
	if !has("bufferable") {
		w.Header().Set("X-Accel-Buffering", "no")
	}
	if last, err := strconv.Atoi(r.Header.Get("Last-Event-Id")); err == nil {
		v.mu.Lock()
		defer v.mu.Unlock()
		for id := last + 1; id <= len(v.replies) && has("replays-all"); id++ {
			_, _ = w.Write(frame(id, v.replies[id-1]))
		}
		return
	}
	if has("cuts-streams") {
		_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(10 * time.Second))
	}
	for {
		w.(http.Flusher).Flush()
		select {
		case message := <-v.outbox:
			_, _ = w.Write(frame(0, message))
		case <-time.After(time.Second):
			if !has("no-keep-alive") {
				fmt.Fprint(w, ":\n\n")
			}
		case <-r.Context().Done():
			return
		case <-v.ended:
			return
		case <-stopping:
			return
		}
	}
}

// feed sends each subscriber 4 MB a second.
func feed() {
	update := object{"jsonrpc": "2.0", "method": "notifications/resources/updated",
		"params": object{"uri": "flawed://feed", "_meta": object{"filler": strings.Repeat(".", 400_000)}}}
	for range time.Tick(100 * time.Millisecond) {
		for _, each := range visitors.Range {
			switch v := each.(*visitor); {
			case !v.subscribed.Load():
			case has("feeds-in-turn"):
				select {
				case v.outbox <- update:
				case <-v.ended:
				}
			default:
				v.offer(update)
			}
		}
	}
}

package tap

import (
	"bytes"
	"cmp"
	"net/http"

	"github.com/tidwall/gjson"

	"github.com/mcpquake/mcpquake/internal/mcpwire"
)

// overhear shows the server's messages to whoever asked.
func (t *Tap) overhear(data []byte) {
	if t.opts.Overhear != nil {
		mcpwire.Messages(data, t.opts.Overhear)
	}
	if t.opts.Inspect && bytes.Contains(data, []byte(`"method"`)) {
		mcpwire.Messages(data, func(message []byte) {
			t.inspector.Inspect(mcpwire.Heard{Message: gjson.ParseBytes(message)}, t.opts.Record)
		})
	}
}

// inspect holds a reply to its request's revision. negotiated is the one that a reply to initialize names.
func (x *exchange) inspect(reply []byte, negotiated string) {
	t := x.tap
	if !t.opts.Inspect {
		return
	}
	if negotiated != "" {
		t.negotiated.Store(&negotiated)
	}
	revision := cmp.Or(x.event.Text, *t.negotiated.Load())
	if x.modern {
		revision = mcpwire.Modern
	}
	t.inspector.Inspect(mcpwire.Heard{Message: gjson.ParseBytes(reply), Answers: x.event.Method, Revision: revision}, t.opts.Record)
}

// Hold keeps back the result of every call until it is lifted.
func (t *Tap) Hold() Trap {
	tr := t.newTrap()
	tr.keep = func(x *exchange, at moment) bool { return x.event.Call != 0 && at != beforeStream }
	return tr.set()
}

var emptyStream = &answer{status: http.StatusOK, header: [][2]string{{"Content-Type", "text/event-stream"}}}

// EndStreams cuts the GET streams that are open, and returns their number. Each later one ends as soon as it opens.
func (t *Tap) EndStreams() (Trap, int) {
	tr := t.newTrap()
	tr.refuse = func(x *exchange) int {
		if x.event.Method == http.MethodGet && x.event.Session != 0 {
			return emptyStream.status
		}
		return 0
	}
	return tr.set(), t.cutLinks(func(l *link) bool {
		l.mu.Lock()
		defer l.mu.Unlock()
		for p := range l.posts {
			if p.verb == http.MethodGet {
				return true
			}
		}
		return false
	})
}

package backend

import (
	"net/http"
	"slices"
)

// The cap on calls that reach a real backend.
const (
	CallsOfTool = 3
	CallsInAll  = 30
	// requestsOfCall keeps one call that retries or polls from spending what the cap saves.
	requestsOfCall = 10
)

// A choice is what to do with a request. With neither field set it is refused.
type choice struct {
	// replay is the answer to give. It may still be on its way.
	replay  *recording
	forward bool
	// into, if set, records what is forwarded.
	into *recording
}

// choose decides on a request that came during c, which is nil if the tool is not known.
func (m *Memory) choose(q *request, c *call, upgrade bool) (chosen choice) {
	m.mu.Lock()
	defer m.mu.Unlock()
	h := m.host(q.host)
	h.grants = h.grants || q.grant != 0
	if c != nil && q.grant == 0 {
		m.join(c.tool, h)
	} else if c != nil && (m.options.Replay || !isLocal(q.host)) {
		c.fetched = true
	}
	switch {
	// A lost refresh can sign the user out.
	case q.grant != 0 || !m.options.Replay:
		chosen.forward = true
	case !m.started.Load():
		chosen = m.chooseAtStart(h, q)
	default:
		chosen = m.chooseLater(h, q, c)
	}
	switch {
	case chosen.replay != nil && !upgrade:
		h.Replayed++
	case chosen.forward:
		h.Forwarded++
	default:
		h.Refused++
		return choice{}
	}
	return chosen
}

// chooseAtStart forwards each thing once, since a launcher may be downloading the server.
func (m *Memory) chooseAtStart(h *host, q *request) choice {
	near := h.nearest(q, "")
	samePath := func(r *recording) bool { return r.credential == q.credential && r.method == q.method && r.samePath(q) }
	if near != nil && (near.whole == q.whole && !near.passing() || h.counting(samePath) >= CallsOfTool && near.samePath(q)) {
		return choice{replay: near}
	}
	return h.record(q, "", true)
}

func (m *Memory) chooseLater(h *host, q *request, c *call) choice {
	name := h.owner(q)
	if c != nil {
		name = c.tool
	}
	near := h.nearest(q, name)
	switch {
	case near != nil && h.counting(func(r *recording) bool { return r.whole == q.whole && !r.good() }) >= CallsOfTool:
		return choice{replay: near}
	// A call that has begun with the real backend goes on with it, so that it can poll, page and retry.
	case c != nil && c.forwarded > 0 && c.forwarded < requestsOfCall:
	case near != nil && h.suffices(near, q, name):
		return choice{replay: near}
	case c == nil && slices.ContainsFunc(h.recordings, func(r *recording) bool { return r.atStart && r.whole == q.whole && !r.usable() }):
		// It is the server that starts again, with a download too large to keep.
		return choice{forward: true}
	case !m.mayCall(name, c):
		return choice{replay: near, forward: near == nil && m.options.Uncapped}
	}
	if name != "" && h.credentials(name, q) >= CallsOfTool-1 {
		m.tool(name).signs = true
	}
	m.charge(name, c)
	return h.record(q, name, false)
}

// suffices reports whether the nearest reply is as good as a real call, which is then saved for another tool.
func (h *host) suffices(near *recording, q *request, tool string) bool {
	alike := func(r *recording) bool { return !r.atStart && r.method == q.method && r.sameShape(q) }
	switch {
	case near.whole == q.whole:
		return near.good() || tool == ""
	case tool != "":
		return near.tool == tool && near.good() && near.sameShape(q)
	}
	return near.samePath(q) || near.sameShape(q) && h.counting(alike) >= CallsOfTool
}

// mayCall needs mu.
func (m *Memory) mayCall(tool string, c *call) bool {
	if c != nil && c.forwarded > 0 {
		return c.forwarded < requestsOfCall
	}
	return m.real < CallsInAll && (tool == "" || m.tool(tool).real < CallsOfTool)
}

// charge counts a real request. With no call to put it down to, it is one. It needs mu.
func (m *Memory) charge(tool string, c *call) {
	if c == nil || c.forwarded == 0 {
		m.real++
		m.tool(tool).real++
	}
	if c != nil {
		c.forwarded++
	}
}

// refund takes back a call that we kept from its backend.
func (m *Memory) refund(r *recording, c *call) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if r != nil && !r.atStart && (c == nil || c.forwarded == 1) {
		m.real--
		m.tool(r.tool).real--
	}
}

func (m *Memory) spent() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.options.Replay && !m.options.Uncapped && m.real >= CallsInAll
}

// mostRecordings bounds those of one host.
const mostRecordings = 2000

func (h *host) record(q *request, tool string, atStart bool) choice {
	if len(h.recordings) >= mostRecordings {
		return choice{forward: true}
	}
	r := &recording{request: q, tool: tool, atStart: atStart, done: make(chan struct{})}
	h.recordings = append(h.recordings, r)
	return choice{forward: true, into: r}
}

func (h *host) counting(is func(*recording) bool) (n int) {
	for _, r := range h.recordings {
		if is(r) {
			n++
		}
	}
	return n
}

// nearest is the reply that best fits q, among those to its method and its credential.
func (h *host) nearest(q *request, tool string) *recording {
	return h.best(q, tool, func(r *recording) bool { return r.credential == q.credential && r.usable() })
}

// owner guesses the tool of a request that came under load.
func (h *host) owner(q *request) string {
	if r := h.best(q, "", func(r *recording) bool { return r.sameShape(q) }); r != nil {
		return r.tool
	}
	return ""
}

func (h *host) best(q *request, tool string, eligible func(*recording) bool) (best *recording) {
	var bestRank []int
	for _, r := range h.recordings {
		if r.method != q.method || !eligible(r) {
			continue
		}
		segments, sample := r.likeness(q)
		rank := []int{one(r.whole == q.whole), one(tool != "" && r.tool == tool), one(r.sameShape(q)), one(r.good()), segments, sample}
		if slices.Compare(rank, bestRank) >= 0 {
			best, bestRank = r, rank
		}
	}
	return best
}

func one(is bool) int {
	if is {
		return 1
	}
	return 0
}

// credentials counts those, other than q's, under which the tool has asked for this.
func (h *host) credentials(tool string, q *request) int {
	others := map[uint64]bool{}
	for _, r := range h.recordings {
		if r.tool == tool && r.method == q.method && r.sameShape(q) && r.credential != q.credential {
			others[r.credential] = true
		}
	}
	return len(others)
}

// canReplay reports whether there is a reply for each sort of request that the tool has made.
func (h *host) canReplay(tool string) bool {
	for _, asked := range h.recordings {
		answers := func(r *recording) bool {
			return r.method == asked.method && r.sameShape(asked.request) && r.tool == tool && r.usable()
		}
		if asked.tool == tool && !slices.ContainsFunc(h.recordings, answers) {
			return false
		}
	}
	return h.asked
}

// usable, passing and good need Memory.mu. A reply that is on its way is expected to be usable and good.
func (r *recording) usable() bool { return !r.finished || r.reply != nil }

// passing is true of a failure that another try may get past.
func (r *recording) passing() bool {
	return r.reply != nil && (r.reply.status == 0 || r.reply.status == http.StatusTooManyRequests || r.reply.status >= http.StatusInternalServerError)
}

func (r *recording) good() bool {
	return !r.finished || r.reply != nil && r.reply.status != 0 && r.reply.status < http.StatusBadRequest
}

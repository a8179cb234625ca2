package backend

import (
	"slices"
	"time"
)

// Call is what one tool call did behind the server. Calls that overlap share what happened meanwhile.
type Call struct {
	Hosts []string
	// Real is true if it reached a backend on another machine, or one that replay is to spare.
	Real bool
	// Replayed is true if it got an answer from memory, so that its content proves nothing.
	Replayed bool
	// Hindered is true if it may have failed because of us. We now stand aside for that host, so it is worth making again.
	Hindered bool
	// Refused is true if the cap on real calls was spent, and we had no answer for it.
	Refused bool
}

type call struct {
	Call
	tool string
	// forwarded counts its real requests, and fetched is true if it asked for a token. Memory.mu guards them; Proxy.mu guards the rest.
	forwarded int
	fetched   bool
	// opened has the settled channel of each link on which we ended TLS meanwhile.
	opened []<-chan struct{}
}

// verdictWithin bounds the wait for a client to take or refuse our certificate, once its call has ended.
const verdictWithin = 250 * time.Millisecond

// Calling says that a call of the tool is under way, until end is called. A request is put down
// to a tool only while no other tool is being called.
func (p *Proxy) Calling(tool string) (end func() Call) {
	if p == nil {
		return func() Call { return Call{} }
	}
	p.Started()
	c := &call{tool: tool}
	p.mu.Lock()
	p.calls[c] = struct{}{}
	p.mu.Unlock()
	return func() Call {
		p.mu.Lock()
		opened := c.opened
		alone := len(p.calls) == 1
		p.mu.Unlock()
		if alone {
			awaitAll(opened, verdictWithin)
		}
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.calls, c)
		renews := p.memory.ended(c)
		c.Real = c.Real || renews
		return c.Call
	}
}

func awaitAll(signals []<-chan struct{}, limit time.Duration) {
	late := time.After(limit)
	for _, signal := range signals {
		select {
		case <-signal:
		case <-late:
			return
		}
	}
}

// Started says that the server is up: what it fetches from now on counts against the cap.
func (p *Proxy) Started() {
	if p != nil {
		p.memory.started.Store(true)
	}
}

// Reach is what has been learnt of the tool, here and behind the run's other copies of the server.
func (p *Proxy) Reach(tool string) Reach {
	if p == nil {
		return Reach{}
	}
	return p.memory.Reach(tool)
}

// Spent reports whether a tool that has not yet reached its backend no longer can.
func (p *Proxy) Spent() bool { return p != nil && p.memory.spent() }

func (p *Proxy) eachCall(note func(*call)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for c := range p.calls {
		note(c)
	}
}

// touch notes the host in the calls under way, and returns one of them if all are of one tool.
func (p *Proxy) touch(host string, note func(*call)) (one *call) {
	mixed := false
	p.eachCall(func(c *call) {
		if !slices.Contains(c.Hosts, host) {
			c.Hosts = append(c.Hosts, host)
		}
		note(c)
		mixed = mixed || one != nil && one.tool != c.tool
		one = c
	})
	if mixed {
		return nil
	}
	return one
}

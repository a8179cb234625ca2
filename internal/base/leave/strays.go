package leave

import "time"

const (
	// lately is how long before the latest call another may have ended, and still be what caused a connection.
	lately = time.Second
	// settleFor is the time that a tool's first call gets to show a connection which it makes after its reply.
	settleFor = 250 * time.Millisecond
)

// Strayed hears that the server has made a new connection to another machine, past the proxy.
// Nothing tells which call caused it, so all the tools that were called lately count as reaching that machine,
// unless one that is known to do so is being called. The calls that were made before it was seen cannot be taken back.
func (g *Gate) Strayed() {
	g.mu.Lock()
	defer g.mu.Unlock()
	calling, explained, accused := false, false, false
	for _, a := range g.tools {
		calling = calling || a.underWay > 0
		explained = explained || a.underWay > 0 && a.reaches() && g.remote(a)
	}
	for _, a := range g.tools {
		if a.underWay == 0 && (explained || a.ended == 0 || g.latest.Sub(a.lastEnded) > lately) {
			continue
		}
		accused = accused || !a.roundUs
		// Any of its calls so far may have been real.
		a.roundUs, a.real = true, max(a.real, a.ended)
	}
	// A call under way is counted when it ends.
	if accused && !calling {
		g.real++
	}
}

// settle waits out what is left of settleFor, if the tool has had that many calls and seems to stay on this machine.
func (g *Gate) settle(tool string, after int) {
	var wait time.Duration
	g.with(tool, func(a *account) {
		if g.eyes.Watch != nil && a.ended >= after && !a.uncapped && !a.blind && !g.remote(a) {
			wait = settleFor - time.Since(a.firstEnded)
		}
	})
	time.Sleep(wait)
}

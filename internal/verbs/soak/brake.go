package soak

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/tidwall/gjson"

	"github.com/mcpquake/mcpquake/internal/base/toolschema"
	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/internal/engine/driver"
	"github.com/mcpquake/mcpquake/internal/engine/load"
	"github.com/mcpquake/mcpquake/internal/engine/upstream"
)

// brake holds what runs apart to the soak's own pace, unless full speed costs nobody else anything:
// the server is one that we started, and neither says nor shows that it reaches another machine.
type brake struct {
	servers *upstream.Set
	// on is written while a watch lasts, and is for reading between watches.
	on bool
	// began is the first watch, and looked the latest look.
	began, looked time.Time
}

func newBrake(sc *scenario.Scenario, servers *upstream.Set) *brake {
	foreign := slices.ContainsFunc(servers.Servers, func(u *upstream.Server) bool { return !u.Spec.Owned() })
	// Behind our proxy, the server's own sockets all end on this machine.
	return &brake{servers: servers, on: foreign || sc.Backends != ""}
}

// heed takes a tool at its word. One whose word cannot be had counts as reaching out.
func (b *brake) heed(g *load.Generator, tool string) {
	for _, u := range b.servers.Servers {
		if b.on || tool == "" {
			return
		}
		var found driver.Discovery
		err := g.Call("Discover", driver.Question{Upstream: u.Index, Tools: true}, &found)
		listed := toolschema.ReadAll(gjson.ParseBytes(found.Tools).Array())
		b.on = err != nil || slices.ContainsFunc(listed, func(t toolschema.Tool) bool { return t.Name == tool && t.OpenWorld })
	}
}

// watch looks at the server's sockets until stop is called: closely at first, and later now and then.
func (b *brake) watch() (stop func()) {
	b.began = cmp.Or(b.began, time.Now())
	done := make(chan struct{})
	var watcher sync.WaitGroup
	watcher.Go(func() {
		for !b.on {
			due := b.looked.Add(max(2*time.Millisecond, time.Since(b.began)/10))
			if wait := time.Until(due); wait > 0 {
				select {
				case <-done:
					return
				case <-time.After(wait):
				}
			}
			remote, err := b.servers.Keeper.RemoteSockets()
			b.on, b.looked = err != nil || len(remote) > 0, time.Now()
		}
	})
	return func() {
		close(done)
		watcher.Wait()
	}
}

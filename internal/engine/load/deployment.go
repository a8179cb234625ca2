package load

import (
	"context"
	"strings"

	"github.com/mcpquake/mcpquake/internal/engine/upstream"
	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/targets"
)

// Watched is what --metrics-url or --pid adds to a reading of the servers.
type Watched struct {
	// Source is that flag, or "".
	Source           string
	Goroutines, Heap int64
	// Life changes whenever such a server restarts.
	Life int
	// Unread says why one could not be read.
	Unread error
	// elsewhere is true if its CPU may be another machine's.
	elsewhere bool
}

// ReplicaUsage is one of several copies of a server. PID is 0 while it is down.
type ReplicaUsage struct {
	targets.Usage
	Name  string
	PID   int
	Calls int64
}

// addServer adds an HTTP server: what its watcher reads, or else the processes that we started.
func (u *Usages) addServer(server *upstream.Server) {
	if w := server.Watcher; w != nil {
		reading, lifetime, err := w.Read(context.Background())
		if err != nil {
			u.Unread = err
		}
		u.Upstream = combine(u.Upstream, reading.Usage)
		u.Source, u.elsewhere = w.Flag, u.elsewhere || server.Spec.PID == 0 && !server.Traits.Owned
		u.Goroutines, u.Heap, u.Life = u.Goroutines+reading.Goroutines, u.Heap+reading.Heap, u.Life+lifetime
		return
	}
	calls := server.ReplicaCalls()
	for i, replica := range server.Replicas() {
		var one ReplicaUsage
		if running, _ := replica.Running(); running != nil {
			one.PID = running.PID()
			one.Usage, _ = targets.Measure(one.PID)
		}
		if u.Upstream = combine(u.Upstream, one.Usage); calls != nil {
			one.Name, one.Calls = server.ReplicaName(i), calls[i]
			u.Replicas = append(u.Replicas, one)
		}
	}
}

// addDeployment gives a slice what the readings before and after it say of replicas and watched servers.
func (s *Slice) addDeployment(before, after Usages) {
	for i, r := range after.Replicas {
		s.Replicas = append(s.Replicas, results.Replica{Name: r.Name, Calls: r.Calls - before.Replicas[i].Calls, RSSBytes: r.RSS})
	}
	if s.Elsewhere = after.elsewhere; before.Unread != nil || before.Life != after.Life {
		s.UpstreamCPU = 0
	}
}

// misrouted looks into a failure that a lost session could explain, once.
func (g *Generator) misrouted(ctx context.Context, failure string) error {
	if g.triedRouting || g.servers.Scenario.Audit != nil || !strings.Contains(failure, "HTTP 404") && !strings.Contains(strings.ToLower(failure), "session") {
		return nil
	}
	g.triedRouting = true
	for _, server := range g.servers.Servers {
		if err := server.Misrouted(ctx); err != nil {
			return err
		}
	}
	return nil
}

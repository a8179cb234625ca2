package load

import (
	"slices"
	"time"

	"github.com/mcpquake/mcpquake/internal/engine/driver"
	"github.com/mcpquake/mcpquake/internal/engine/upstream"
	"github.com/mcpquake/mcpquake/targets"
)

const (
	// filesEvery spaces the looks at the servers' descriptors, which read the whole process table.
	filesEvery = 250 * time.Millisecond
	// filesAtRest and filesPerCall are the most that a sound server is taken to hold. If the
	// limit is above that, only a leak reaches it, and the leak is the server's.
	filesAtRest, filesPerCall = 1024, 16
)

// noteServerFiles looks, once calls have failed, whether a server of ours is short of the open files
// that it inherited. It needs g.polling.
func (g *Generator) noteServerFiles(trouble driver.Trouble) {
	if trouble.Repeats == 0 || g.sofar.Shortage != 0 || time.Since(g.lookedAtFiles) < filesEvery ||
		targets.OpenFilesLimit() > uint64(filesAtRest+filesPerCall*g.sofar.PeakInFlight) {
		return
	}
	g.lookedAtFiles = time.Now()
	roots := []int{g.PID()} // stdio servers are its children
	for _, server := range g.servers.Servers {
		for _, replica := range server.Replicas() {
			if process, _ := replica.Running(); process != nil {
				roots = append(roots, process.PID())
			}
		}
	}
	if targets.ShortOfFiles(roots...) {
		g.sofar.Shortage = driver.ServerOutOfDescriptors
	}
}

// smallBacklog is macOS's limit on waiting connections, past which it resets them. Above it, a server's own setting is likelier to bind.
const smallBacklog = 128

// noteBacklog takes resets that no fault explains for this machine's, if the load can overflow its backlog. It needs g.polling.
func (g *Generator) noteBacklog(trouble driver.Trouble) {
	g.wasReset = g.wasReset || trouble.Reset && (g.witness == nil || !g.witness.ExpectsFailures())
	// One call in a hundred may fail in any run.
	if !g.wasReset || g.sofar.Shortage != 0 || 99*g.sofar.Failed <= g.sofar.OK {
		return
	}
	listensHere := func(server *upstream.Server) bool { return len(server.Replicas()) > 0 && !server.Spec.HTTP2 }
	if most := targets.ListenBacklog(); most <= smallBacklog && g.sofar.PeakInFlight > int64(most) && slices.ContainsFunc(g.servers.Servers, listensHere) {
		g.sofar.Shortage = driver.OutOfBacklog
	}
}

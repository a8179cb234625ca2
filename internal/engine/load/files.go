package load

import (
	"time"

	"github.com/mcpquake/mcpquake/internal/engine/driver"
	"github.com/mcpquake/mcpquake/targets"
)

const (
	// filesEvery spaces the looks at the servers' descriptors, which read the whole process table.
	filesEvery = 250 * time.Millisecond
	// filesAtRest and filesPerCall are the most that a sound server is taken to hold. If the
	// limit is above that, only a leak reaches it, and the leak is the server's.
	filesAtRest, filesPerCall = 1024, 16
)

// noteServerFiles looks, once calls have failed, whether a server of ours has run out of the open files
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
	if targets.OutOfFiles(roots...) {
		g.sofar.Shortage = driver.ServerOutOfDescriptors
	}
}

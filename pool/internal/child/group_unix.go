//go:build unix

package child

import (
	"os"
	"syscall"
)

// The child leads a process group, which its descendants inherit. Signalling
// fails only when that group is already empty.

func terminate(p *os.Process) { _ = syscall.Kill(-p.Pid, syscall.SIGTERM) }

func kill(p *os.Process) {
	_ = syscall.Kill(-p.Pid, syscall.SIGKILL)
	_ = p.Kill() // in case it changed its group
}

//go:build !unix

package child

import (
	"os"
	"syscall"
)

// Without process groups or SIGTERM, only the child itself can be ended, and only by force.

func attributes() *syscall.SysProcAttr { return nil }

func terminate(p *os.Process) { _ = p.Kill() }

func kill(p *os.Process) { _ = p.Kill() }

func findStrays(*os.Process, <-chan struct{}) []*os.Process { return nil }

//go:build !unix && !windows

package child

import (
	"os"
	"os/exec"
)

// A group is the child alone, where the system knows no more.
type group struct{ leader *os.Process }

func start(cmd *exec.Cmd) (group, error) {
	err := cmd.Start()
	return group{cmd.Process}, err
}

func (g group) terminate() { g.kill() }
func (g group) kill()      { _ = g.leader.Kill() }
func (group) release()     {}

func findStrays(*os.Process, <-chan struct{}) []*os.Process { return nil }

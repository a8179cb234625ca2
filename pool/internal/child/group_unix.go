//go:build unix

package child

import (
	"os"
	"os/exec"
	"syscall"
)

// A group is the process group that the child leads, which its descendants
// inherit. Signalling fails only when that group is already empty.
type group struct{ leader *os.Process }

func start(cmd *exec.Cmd) (group, error) {
	cmd.SysProcAttr = attributes()
	err := cmd.Start()
	return group{cmd.Process}, err
}

func (g group) terminate() { _ = syscall.Kill(-g.leader.Pid, syscall.SIGTERM) }

func (g group) kill() {
	_ = syscall.Kill(-g.leader.Pid, syscall.SIGKILL)
	_ = g.leader.Kill() // in case it changed its group
}

func (group) release() {}

//go:build unix

package targets

import (
	"errors"
	"os/exec"
	"syscall"

	"github.com/shirou/gopsutil/v4/process"
	"golang.org/x/sys/unix"
)

var signals = [...]unix.Signal{sigKill: unix.SIGKILL, sigTerm: unix.SIGTERM, sigStop: unix.SIGSTOP, sigCont: unix.SIGCONT}

func ownGroup() *syscall.SysProcAttr   { return &syscall.SysProcAttr{Setpgid: true} }
func ownSession() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setsid: true} }

// startTied marks the command for the watchdog, which is all that ties it to us.
func startTied(cmd *exec.Cmd, brand uint64) (letGo func(), err error) {
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	setBrand(cmd.Process.Pid, brand)
	return func() {}, nil
}

// noSIGTERM is nil, since there is one.
var noSIGTERM error

func send(pid int, kind signalKind) error { return unix.Kill(pid, signals[kind]) }

// groupOf is -1 for a process that is gone.
func groupOf(pid int) int {
	group, err := unix.Getpgid(pid)
	if err != nil {
		return -1
	}
	return group
}

func groupExists(group int) bool { return !errors.Is(unix.Kill(-group, 0), unix.ESRCH) }

// reap collects pid if it is a dead child of ours, and otherwise does nothing.
func reap(pid int) { _, _ = unix.Wait4(pid, nil, unix.WNOHANG, nil) }

func stateOf(pid int) state {
	p := handle(pid)
	status, err := p.Status()
	if err != nil {
		return gone
	}
	switch status[0] {
	case process.Zombie:
		// The first thread shows as a zombie while the others still hold the sockets.
		if threads, _ := p.NumThreads(); threads <= 1 {
			return zombie
		}
	case process.Stop, process.Blocked:
		return halted
	case process.UnknownState: // Linux's X: in the middle of being reaped
		return gone
	}
	return running
}

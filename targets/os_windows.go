package targets

import (
	"errors"
	"os/exec"
	"syscall"

	"github.com/shirou/gopsutil/v4/process"
	"golang.org/x/sys/windows"
)

func ownGroup() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{CreationFlags: windows.CREATE_NEW_PROCESS_GROUP}
}

func ownSession() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{CreationFlags: windows.CREATE_NEW_PROCESS_GROUP | windows.DETACHED_PROCESS}
}

func startTied(cmd *exec.Cmd, _ uint64) (letGo func(), err error) { return func() {}, cmd.Start() }

var noSIGTERM = errors.New("there is no SIGTERM on Windows")

// send has no gentle way to end a process here.
func send(pid int, kind signalKind) error {
	switch kind {
	case sigStop:
		return handle(pid).Suspend()
	case sigCont:
		_ = handle(pid).Resume() // fails on a process that is ending
		return nil
	}
	return handle(pid).Kill()
}

// Windows cannot list a group, so each process stands for itself.
func groupOf(pid int) int  { return pid }
func groupExists(int) bool { return false }
func reap(int)             {}

// stateOf takes a living process for halted: Suspend returns when it is, and
// nothing else asks.
func stateOf(pid int) state {
	if exists, _ := process.PidExists(int32(pid)); exists {
		return halted
	}
	return gone
}

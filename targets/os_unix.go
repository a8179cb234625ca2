//go:build unix

package targets

import (
	"errors"
	"math"
	"os"
	"os/exec"
	"syscall"

	"golang.org/x/sys/unix"
)

// CountsDescriptors is true where a count of descriptors is exact enough to be compared with an earlier one.
const CountsDescriptors = true

// killedExit is how a process ends that Kill has hit.
const killedExit = "signal: killed"

// noSIGTERM is nil, since there is one.
var noSIGTERM error

var signals = [...]unix.Signal{sigKill: unix.SIGKILL, sigTerm: unix.SIGTERM, sigStop: unix.SIGSTOP, sigCont: unix.SIGCONT}

func send(pid int, kind signalKind) error { return unix.Kill(pid, signals[kind]) }

func ownGroup(cmd *exec.Cmd)           { cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} }
func ownSession() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setsid: true} }

func startGroup(cmd *exec.Cmd) error { return cmd.Start() }

// startTied marks the command for the watchdog, which is all that ties it to us.
func startTied(cmd *exec.Cmd, brand uint64) (letGo func(), err error) {
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	setBrand(cmd.Process.Pid, brand)
	return func() {}, nil
}

// groupOf is -1 for a process that is gone.
func groupOf(pid int) int {
	group, err := unix.Getpgid(pid)
	if err != nil {
		return -1
	}
	return group
}

func groupExists(group int) bool { return !errors.Is(unix.Kill(-group, 0), unix.ESRCH) }
func endGroup(int)               {}

// reap collects pid if it is a dead child of ours, and otherwise does nothing.
func reap(pid int) { _, _ = unix.Wait4(pid, nil, unix.WNOHANG, nil) }

func environOf(_ table, pid int) []string {
	env, _ := handle(pid).Environ() // another user's, or gone: not ours
	return env
}

func handDown(cmd *exec.Cmd, files []*os.File) { cmd.ExtraFiles = files }

// ExtraFile is, in a started process, that one of its Command's ExtraFiles. Closing it interrupts a read.
func ExtraFile(i int) *os.File {
	_ = syscall.SetNonblock(3+i, true)
	return os.NewFile(uintptr(3+i), "inherited")
}

// Become runs a program in place of this one, with its pid and its streams. It returns only on failure.
func Become(argv, env []string) error {
	program, err := exec.LookPath(argv[0])
	if err != nil {
		return err
	}
	return syscall.Exec(program, argv, env)
}

// standsIn is true of no process here, since Become leaves none behind.
func standsIn(int) bool { return false }

// OpenFilesLimit is how many descriptors this process may have, and those that a Keeper starts.
func OpenFilesLimit() uint64 {
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit); err != nil {
		return math.MaxUint64
	}
	return uint64(limit.Cur) // it is signed on FreeBSD
}

// shareOpenFilesLimit makes children inherit the soft limit that Go has raised for us. Go would give
// them the shell's, which is 256 on macOS. Far more than any load needs would slow a program that closes every number.
func shareOpenFilesLimit() {
	var limit syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) == nil {
		limit.Cur = min(limit.Cur, 1<<20)
		_ = syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit) // then they keep the shell's
	}
}

// RemoveFolder removes a temporary folder.
func RemoveFolder(dir string) error { return os.RemoveAll(dir) }

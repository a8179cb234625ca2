package targets

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
	"time"

	"github.com/shirou/gopsutil/v4/net"
	"golang.org/x/sys/unix"
)

func adoptOrphans() error { return unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) }

// setBrand writes a number into the soft limit on file locks, which Linux has
// not enforced since 2.4. Every descendant inherits it, whatever becomes of its
// environment, group and parent. If it fails, the other signs remain.
func setBrand(pid int, brand uint64) {
	_ = unix.Prlimit(pid, unix.RLIMIT_LOCKS, &unix.Rlimit{Cur: brand, Max: unix.RLIM_INFINITY}, nil)
}

func brandOf(pid int) uint64 {
	var limit unix.Rlimit
	_ = unix.Prlimit(pid, unix.RLIMIT_LOCKS, nil, &limit) // zero is nobody's brand
	return limit.Cur
}

func limitOf(pid int) uint64 {
	var limit unix.Rlimit
	if unix.Prlimit(pid, unix.RLIMIT_NOFILE, nil, &limit) != nil {
		return 0
	}
	return limit.Cur
}

// roomForFiles is FDSize of proc_pid_status(5), which never shrinks.
func roomForFiles(pid int) (slots uint64) {
	status, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/status")
	_, rest, _ := bytes.Cut(status, []byte("\nFDSize:"))
	_, _ = fmt.Sscan(string(rest), &slots) // a process that has ended has none
	return slots
}

// socketsOf spares the reading of each socket's owner, which only Linux can.
var socketsOf = net.ConnectionsPidWithoutUids

// hasDeadChild looks without reaping.
func hasDeadChild() bool {
	var info unix.Siginfo
	err := unix.Waitid(unix.P_ALL, 0, &info, unix.WEXITED|unix.WNOHANG|unix.WNOWAIT, nil)
	return err == nil && info.Signo != 0
}

// claimedChildren finds the children that os/exec has yet to wait for, by the
// pidfd that it holds for each.
func claimedChildren() map[int]bool {
	claimed := map[int]bool{}
	descriptors, _ := os.ReadDir("/proc/self/fdinfo")
	for _, fd := range descriptors {
		info, _ := os.ReadFile("/proc/self/fdinfo/" + fd.Name())
		if _, rest, ok := bytes.Cut(info, []byte("\nPid:")); ok {
			var pid int
			if _, err := fmt.Sscan(string(rest), &pid); err == nil {
				claimed[pid] = true
			}
		}
	}
	return claimed
}

// reapedCPU is cutime plus cstime of proc_pid_stat(5), which gopsutil leaves out.
func reapedCPU(pid int) time.Duration {
	const tick = 10 * time.Millisecond // USER_HZ
	stat, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
	if len(fields) < 15 {
		return 0
	}
	user, _ := strconv.Atoi(string(fields[13]))
	system, _ := strconv.Atoi(string(fields[14]))
	return time.Duration(user+system) * tick
}

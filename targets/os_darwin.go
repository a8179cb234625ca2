package targets

import (
	"errors"
	"fmt"
	"math"
	"sync"
	"time"

	"github.com/ebitengine/purego"
	"golang.org/x/sys/unix"
)

// The values of p_stat, from sys/proc.h.
const (
	statStopped = 4
	statZombie  = 5
)

func snapshot() (table, error) {
	processes, err := unix.SysctlKinfoProcSlice("kern.proc.all")
	if err != nil {
		return table{}, fmt.Errorf("read the process table: %w", err)
	}
	groups := map[int]int{}
	t := newTable(func(pid int) int { return groups[pid] })
	for i := range processes {
		p := &processes[i]
		t.add(int(p.Proc.P_pid), int(p.Eproc.Ppid))
		groups[int(p.Proc.P_pid)] = int(p.Eproc.Pgid)
	}
	return t, nil
}

func stateOf(pid int) state {
	p, err := unix.SysctlKinfoProc("kern.proc.pid", pid)
	switch {
	case err != nil && errors.Is(unix.Kill(pid, 0), unix.ESRCH):
		return gone
	case err != nil: // a failed look is no proof of an end
		return running
	case p.Proc.P_stat == statZombie:
		return zombie
	case p.Proc.P_stat == statStopped:
		return halted
	}
	return running
}

func listenBacklog() int {
	most, err := unix.SysctlUint32("kern.ipc.somaxconn")
	if err != nil {
		return math.MaxInt
	}
	return int(most)
}

// rusage is rusage_info_v1 of sys/resource.h. Its times are in the ticks of mach_absolute_time.
type rusage struct {
	_                      [16]byte
	user, system           uint64
	_                      [5]uint64 // two counts of wakeups, page-ins, and wired and resident size
	footprint              uint64
	_                      [2]uint64 // when it started and ended
	childUser, childSystem uint64
	_                      [4]uint64
}

// libproc has the two calls for which x/sys has no wrapper.
type libproc struct {
	rusage       func(pid, flavor int32, into *rusage) int32
	nanosPerTick float64
}

var loadLibproc = sync.OnceValues(func() (lib libproc, err error) {
	system, err := purego.Dlopen("/usr/lib/libSystem.B.dylib", purego.RTLD_LAZY|purego.RTLD_GLOBAL)
	if err != nil {
		return lib, err
	}
	var timebase func(*[2]uint32) int32
	purego.RegisterLibFunc(&timebase, system, "mach_timebase_info")
	purego.RegisterLibFunc(&lib.rusage, system, "proc_pid_rusage")
	var ratio [2]uint32
	if timebase(&ratio) != 0 {
		return lib, errors.New("mach_timebase_info failed")
	}
	lib.nanosPerTick = float64(ratio[0]) / float64(ratio[1])
	return lib, nil
})

// account returns pid's own CPU, that of its reaped children, and its footprint.
func account(pid int) (own, reaped time.Duration, bytes int64, err error) {
	const flavor = 1 // RUSAGE_INFO_V1
	lib, err := loadLibproc()
	if err != nil {
		return 0, 0, 0, err
	}
	var r rusage
	if lib.rusage(int32(pid), flavor, &r) != 0 {
		return 0, 0, 0, errors.New("it has ended, or is another user's")
	}
	own = time.Duration(float64(r.user+r.system) * lib.nanosPerTick)
	reaped = time.Duration(float64(r.childUser+r.childSystem) * lib.nanosPerTick)
	return own, reaped, int64(r.footprint), nil
}

// CPUTime is the CPU that all threads of pid have used.
func CPUTime(pid int) (time.Duration, error) {
	own, _, _, err := account(pid)
	return own, err
}

func reapedCPU(pid int) time.Duration {
	_, reaped, _, _ := account(pid)
	return reaped
}

// memory is the footprint. RSS leaves out what the system has compressed, which is just what a leak is made of.
func memory(pid int) (int64, error) {
	_, _, bytes, err := account(pid)
	return bytes, err
}

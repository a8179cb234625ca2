package targets

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// CPUTime is the CPU that all threads of pid have used. It comes from the
// process's CPU clock, which counts nanoseconds where /proc counts hundredths of a second.
func CPUTime(pid int) (time.Duration, error) {
	const scheduled = 2 // CPUCLOCK_SCHED, in the id that clock_getcpuclockid(3) makes
	var used unix.Timespec
	err := unix.ClockGettime(int32(^pid<<3|scheduled), &used)
	return time.Duration(used.Nano()), err
}

// Pin holds the processes, their descendants and whatever those start to one of the
// CPUs that we may use: number turn, counted round. release gives them back what they had.
func Pin(turn int, roots ...int) (release func() error, err error) {
	if slices.ContainsFunc(roots, func(pid int) bool { return len(containersOf(pid)) > 0 }) {
		return nil, errors.New("a container's CPUs are its engine's to set")
	}
	var ours, one unix.CPUSet
	if err := unix.SchedGetaffinity(0, &ours); err != nil {
		return nil, fmt.Errorf("read the allowed CPUs: %w", err)
	}
	var allowed []int
	for cpu := 0; len(allowed) < ours.Count(); cpu++ {
		if ours.IsSet(cpu) {
			allowed = append(allowed, cpu)
		}
	}
	one.Set(allowed[turn%len(allowed)])

	had := map[int]*unix.CPUSet{}
	release = func() error {
		return place(roots, func(pid int) *unix.CPUSet {
			if set := had[pid]; set != nil {
				return set
			}
			return &ours
		})
	}
	err = place(roots, func(pid int) *unix.CPUSet {
		// One that was born during this pinning never had other CPUs.
		if set := new(unix.CPUSet); had[pid] == nil && unix.SchedGetaffinity(pid, set) == nil && *set != one {
			had[pid] = set
		}
		return &one
	})
	if err != nil {
		_ = release() // it meets the same refusal
		return nil, err
	}
	return release, nil
}

// place moves each thread of the trees. It looks twice, for the threads that were born of one not yet moved.
func place(roots []int, where func(pid int) *unix.CPUSet) (failed error) {
	var moved []int
	for range 2 {
		t, err := snapshot()
		if err != nil {
			return err
		}
		for _, pid := range t.tree(roots...) {
			set := where(pid)
			threads, _ := os.ReadDir("/proc/" + strconv.Itoa(pid) + "/task") // a process that has ended has none
			for _, thread := range threads {
				id, _ := strconv.Atoi(thread.Name())
				if slices.Contains(moved, id) {
					continue
				}
				moved = append(moved, id)
				if err := unix.SchedSetaffinity(id, set); err != nil && !errors.Is(err, unix.ESRCH) {
					failed = fmt.Errorf("set the CPUs of process %d: %w", pid, err)
				}
			}
		}
	}
	return failed
}

package targets

import (
	"os"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func TestCPUTimeIsTheProcesssOwnClock(t *testing.T) {
	var before, after unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &before)
	got, err := CPUTime(os.Getpid())
	_ = unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &after)
	if err != nil || got < time.Duration(before.Nano()) || got > time.Duration(after.Nano()) {
		t.Errorf("%v, %v; want from %v to %v", got, err, before, after)
	}
}

func TestPinHoldsAWholeTreeAndGivesItsCPUsBack(t *testing.T) {
	keeper, err := NewKeeper()
	if err != nil {
		t.Fatal(err)
	}
	defer keeper.Close()
	ready, announce, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer ready.Close()
	root, err := keeper.Start(Command{Argv: []string{"sh", "-c", "sleep 60 & echo; wait"}, Stdout: announce})
	announce.Close()
	if err != nil {
		t.Fatal(err)
	}
	if _, err := ready.Read(make([]byte, 1)); err != nil {
		t.Fatal(err)
	}
	expect := func(cpus int) {
		t.Helper()
		table, _ := snapshot()
		pids := table.tree(root.PID())
		for _, pid := range pids {
			var set unix.CPUSet
			if err := unix.SchedGetaffinity(pid, &set); err != nil || set.Count() != cpus || len(pids) != 2 {
				t.Errorf("process %d of %v has %d CPUs, want %d: %v", pid, pids, set.Count(), cpus, err)
			}
		}
	}

	release, err := Pin(7, root.PID())
	if err != nil {
		t.Fatal(err)
	}
	expect(1)
	if err := release(); err != nil {
		t.Fatal(err)
	}
	var ours unix.CPUSet
	_ = unix.SchedGetaffinity(0, &ours)
	expect(ours.Count())
}

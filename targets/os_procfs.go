//go:build unix && !darwin

package targets

import (
	"fmt"
	"math"
	"os"

	"github.com/shirou/gopsutil/v4/process"
)

func snapshot() (table, error) {
	pids, err := process.Pids()
	if err != nil {
		return table{}, fmt.Errorf("read the process table: %w", err)
	}
	t := newTable(groupOf)
	for _, pid := range pids {
		if parent, err := handle(int(pid)).Ppid(); err == nil {
			t.add(int(pid), int(parent))
		}
	}
	return t, nil
}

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

func listenBacklog() (most int) {
	setting, _ := os.ReadFile("/proc/sys/net/core/somaxconn")
	if _, err := fmt.Sscan(string(setting), &most); err != nil {
		return math.MaxInt
	}
	return most
}

func memory(pid int) (int64, error) {
	info, err := handle(pid).MemoryInfo()
	if err != nil {
		return 0, err
	}
	return int64(info.RSS), nil
}

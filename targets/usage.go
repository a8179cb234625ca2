package targets

import (
	"fmt"
	"os"
	"time"
)

// Usage is what a process and its descendants take from the system.
type Usage struct {
	CPU         time.Duration // user and system; on Linux, that of reaped children too
	RSS         int64         // bytes
	Descriptors int64
	Threads     int64
	Children    int64 // living descendants
}

// Measure sums the usage of pid and its descendants.
func Measure(pid int) (Usage, error) {
	t, err := snapshot()
	if err != nil {
		return Usage{}, err
	}
	var u Usage
	if !Alive(pid) {
		return u, fmt.Errorf("measure process %d: %w", pid, os.ErrProcessDone)
	}
	if err := u.add(pid); err != nil {
		return Usage{}, fmt.Errorf("measure process %d: %w", pid, err)
	}
	for _, child := range t.tree(pid) {
		// A descendant may end at any moment, and then takes nothing.
		if child != pid && u.add(child) == nil && Alive(child) {
			u.Children++
		}
	}
	return u, nil
}

func (u *Usage) add(pid int) error {
	p := handle(pid)
	cpu, err := CPUTime(pid)
	if err != nil {
		return err
	}
	u.CPU += cpu + reapedCPU(pid)
	memory, err := p.MemoryInfo()
	if err != nil {
		return err
	}
	u.RSS += int64(memory.RSS)
	threads, err := p.NumThreads()
	if err != nil {
		return err
	}
	u.Threads += int64(threads)
	descriptors, err := p.NumFDs()
	u.Descriptors += int64(descriptors)
	return err
}

// Descriptors counts the open descriptors of pid alone.
func Descriptors(pid int) (int, error) {
	n, err := handle(pid).NumFDs()
	if !Alive(pid) { // a zombie has none, which must not pass for a count
		err = os.ErrProcessDone
	}
	if err != nil {
		return 0, fmt.Errorf("count the descriptors of process %d: %w", pid, err)
	}
	return int(n), nil
}

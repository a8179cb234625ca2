package targets

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"time"
)

// Usage is what a process and its descendants take from the system. A figure that could not be read is 0.
type Usage struct {
	CPU         time.Duration // user and system, that of ended children too
	RSS         int64         // bytes; on macOS, with what is compressed
	Descriptors int64         // on Windows, handles
	Threads     int64
	Children    int64 // living descendants
	Written     int64 // bytes sent to disk; Windows does not tell
}

// Measure sums the usage of pid and its descendants. A container counts in place of the client that runs it.
func Measure(pid int) (Usage, error) {
	u, err := measure(pid, true)
	if err != nil {
		return Usage{}, fmt.Errorf("measure process %d: %w", pid, err)
	}
	return u, nil
}

// MeasureChildren is Measure without pid's own share.
func MeasureChildren(pid int) (Usage, error) {
	u, err := measure(pid, false)
	if err != nil {
		return Usage{}, fmt.Errorf("measure the children of process %d: %w", pid, err)
	}
	return u, nil
}

func measure(root int, itself bool) (u Usage, err error) {
	t, err := snapshot()
	if err != nil {
		return u, err
	}
	return t.measure(root, itself)
}

func (t table) measure(root int, itself bool) (u Usage, err error) {
	if !Alive(root) {
		return u, os.ErrProcessDone
	}
	pids, contained := t.apart(root)
	if !itself {
		pids = slices.DeleteFunc(pids, func(pid int) bool { return pid == root || standsIn(pid) })
		// The ended children of a process that runs containers were only their clients.
		if !runsContainers(t, root) {
			u.CPU = reapedCPU(root)
		}
	}
	if err := onlyRelays(t, pids); err != nil {
		return u, err
	}
	for _, c := range contained {
		if err := c.measure(t, &u); err != nil {
			return u, err
		}
	}
	return u, u.addTree(root, pids)
}

// addTree fails only for the root. A descendant may end at any moment, and then takes nothing.
func (u *Usage) addTree(root int, pids []int) error {
	for _, pid := range pids {
		err := u.add(pid)
		switch {
		case pid == root && err != nil:
			return err
		case pid != root && err == nil && Alive(pid):
			u.Children++
		}
	}
	return nil
}

func (u *Usage) add(pid int) error {
	p := handle(pid)
	cpu, err := CPUTime(pid)
	if err != nil {
		return err
	}
	u.CPU += cpu + reapedCPU(pid)
	bytes, err := memory(pid)
	if err != nil {
		return err
	}
	u.RSS += bytes
	threads, err := p.NumThreads()
	if err != nil {
		return err
	}
	u.Threads += int64(threads)
	if counters, err := p.IOCounters(); err == nil {
		u.Written += int64(counters.DiskWriteBytes)
	}
	descriptors, err := p.NumFDs()
	if errors.Is(err, fs.ErrPermission) { // another user's process shows the rest
		return nil
	}
	u.Descriptors += int64(descriptors)
	return err
}

// Descriptors counts the open descriptors of pid alone. Without CountsDescriptors, the error is errors.ErrUnsupported.
func Descriptors(pid int) (int, error) {
	if !CountsDescriptors {
		return 0, errors.ErrUnsupported
	}
	n, err := handle(pid).NumFDs()
	if !Alive(pid) { // a zombie has none, which must not pass for a count
		err = os.ErrProcessDone
	}
	if err != nil {
		return 0, fmt.Errorf("count the descriptors of process %d: %w", pid, err)
	}
	return int(n), nil
}

// ShortOfFiles reports whether one of the processes, or a descendant, may have used up the limit on open files
// that it inherited from us. One that set itself a lower limit has not. A process that runs out lets go
// of files at once, so this goes by its table of them, which doubles as it fills: it is true from half the limit on.
func ShortOfFiles(roots ...int) bool {
	t, err := snapshot()
	if err != nil {
		return false
	}
	ours := OpenFilesLimit()
	return slices.ContainsFunc(t.tree(roots...), func(pid int) bool {
		limit := limitOf(pid)
		return limit >= ours && roomForFiles(pid) >= limit
	})
}

package targets

import (
	"os"
	"slices"
	"strings"

	"github.com/shirou/gopsutil/v4/process"
)

// Without the cache, each look at a process reads the boot time again.
func init() { process.EnableBootTimeCache(true) }

// handle skips process.NewProcess, whose checks cost more than the read that follows.
func handle(pid int) *process.Process { return &process.Process{Pid: int32(pid)} }

// A table is one snapshot of the system's processes, this one left out.
type table struct {
	pids     []int
	children map[int][]int
	groupOf  func(pid int) int
}

func newTable(groupOf func(pid int) int) table {
	return table{children: map[int][]int{}, groupOf: groupOf}
}

var ownPID = os.Getpid()

func (t *table) add(pid, parent int) {
	if pid != ownPID {
		t.pids = append(t.pids, pid)
		t.children[parent] = append(t.children[parent], pid)
	}
}

// withDescendants lists roots first, then their descendants, each once.
func (t table) withDescendants(roots []int) []int {
	var all []int
	seen := map[int]bool{}
	for queue := slices.Clone(roots); len(queue) > 0; queue = queue[1:] {
		if pid := queue[0]; !seen[pid] {
			seen[pid] = true
			all = append(all, pid)
			queue = append(queue, t.children[pid]...)
		}
	}
	return all
}

// tree is the roots, the members of the groups that they lead (which finds a
// server whose wrapper has exited), and all their descendants.
func (t table) tree(roots ...int) []int {
	var found []int
	for _, pid := range t.pids {
		if slices.Contains(roots, pid) || slices.Contains(roots, t.groupOf(pid)) {
			found = append(found, pid)
		}
	}
	return t.withDescendants(found)
}

type state int

const (
	gone state = iota
	zombie
	halted // stopped, or held in the kernel
	running
)

// Alive reports whether pid is a process that has not ended. A zombie has.
func Alive(pid int) bool { return pid > 0 && stateOf(pid) > zombie }

// programName drops whatever follows the name in a title that a program gave itself.
func programName(pid int) string {
	title, _ := handle(pid).Name()
	name, _, _ := strings.Cut(title, " ")
	return name
}

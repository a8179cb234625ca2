package profiler

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/shirou/gopsutil/v4/process"

	"github.com/mcpquake/mcpquake/targets"
)

// Times is the CPU that each of some processes has used.
type Times map[int]time.Duration

// TimesOf reads the processes and their descendants.
func TimesOf(roots ...int) Times {
	children := map[int][]int{}
	pids, _ := process.Pids()
	for _, pid := range pids {
		// One that has just ended is nobody's child.
		if parent, err := (&process.Process{Pid: pid}).Ppid(); err == nil {
			children[int(parent)] = append(children[int(parent)], int(pid))
		}
	}
	times := Times{}
	for queue := slices.Clone(roots); len(queue) > 0; queue = queue[1:] {
		times[queue[0]], _ = targets.CPUTime(queue[0])
		queue = append(queue, children[queue[0]]...)
		delete(children, queue[0])
	}
	return times
}

// Since is what the processes have used since they were read, without those that have ended.
func (t Times) Since() Times {
	used := Times{}
	for pid, before := range t {
		if now, err := targets.CPUTime(pid); err == nil && now > before {
			used[pid] = now - before
		}
	}
	return used
}

// Busy lists the processes that did a good part of the work, the busiest first. A launcher does none.
func (t Times) Busy() []int {
	pids := slices.SortedFunc(maps.Keys(t), func(a, b int) int { return cmp.Compare(t[b], t[a]) })
	if idle := slices.IndexFunc(pids, func(pid int) bool { return t[pid] < t[pids[0]]/5 }); idle >= 0 {
		return pids[:idle]
	}
	return pids
}

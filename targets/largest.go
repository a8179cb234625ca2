package targets

import "time"

// LargestStarted returns when the process that holds most memory in pid's tree began, or the zero time.
func LargestStarted(pid int) (started time.Time) {
	t, err := snapshot()
	if err != nil {
		return started
	}
	var most uint64
	for _, member := range t.tree(pid) {
		p := handle(member)
		if memory, err := p.MemoryInfo(); err == nil && memory.RSS > most {
			if ms, err := p.CreateTime(); err == nil {
				most, started = memory.RSS, time.UnixMilli(ms)
			}
		}
	}
	return started
}

package reference

import (
	"fmt"
	"os"
	"sync"
)

// recentKeys bounds memory: a key's count lasts for at least this many other keys.
const recentKeys = 50_000

// effects counts the runs of each key in this process. The file, one key a line,
// is the record that outlives a kill, and several processes may share it.
type effects struct {
	file *os.File // may be nil

	mu            sync.Mutex
	recent, older map[string]int
}

func openEffects(path string) (*effects, error) {
	e := &effects{recent: map[string]int{}}
	if path != "" {
		var err error
		if e.file, err = os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644); err != nil {
			return nil, fmt.Errorf("--effects: %w", err)
		}
	}
	return e, nil
}

func (e *effects) record(key string) (times int, err error) {
	if e.file != nil {
		if _, err := e.file.WriteString(key + "\n"); err != nil {
			return 0, err
		}
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	times = max(e.recent[key], e.older[key]) + 1
	if e.recent[key] = times; len(e.recent) >= recentKeys {
		e.recent, e.older = map[string]int{}, e.recent
	}
	return times, nil
}

func (e *effects) close() {
	if e.file != nil {
		e.file.Close()
	}
}

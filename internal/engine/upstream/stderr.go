package upstream

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/pool"
)

const (
	// logged is how many processes' stderr is kept: the first to end unasked, and as many of the last others.
	logged = 20
	// tailBytes is the least from which on a stderr may have lost its start.
	tailBytes = 4000
)

// stderrLog is the end of what a Set's processes wrote to stderr.
type stderrLog struct {
	mu              sync.Mutex
	unasked, others []string
}

// KeepStderr notes a process's stderr for the results folder, and returns the exit with that fit to be shown.
func (s *Set) KeepStderr(who string, exit pool.Exit) pool.Exit {
	words := exit.Stderr
	if len(words) >= tailBytes {
		// A secret that has lost its start would not be recognised.
		cut := strings.IndexByte(words[:tailBytes/2], '\n')
		if cut < 0 {
			cut = tailBytes / 2
		}
		words = words[cut:]
	}
	exit.Stderr = text.Plain(strings.TrimSpace(s.Secrets.Scrub(words)))

	log := &s.stderr
	log.mu.Lock()
	defer log.mu.Unlock()
	entry := fmt.Sprintf("== %s, pid %d", text.Line(who, 200), exit.PID)
	switch {
	case !exit.Asked && len(log.unasked) < logged:
		log.unasked = append(log.unasked, fmt.Sprintf("%s, ended unasked (%s)\n%s\n", entry, exit.Status, exit.Stderr))
	case exit.Stderr != "":
		log.others = append(log.others[max(0, len(log.others)+1-logged):], entry+"\n"+exit.Stderr+"\n")
	}
	return exit
}

func (s *Set) saveStderr() error {
	s.stderr.mu.Lock()
	defer s.stderr.mu.Unlock()
	all := slices.Concat(s.stderr.unasked, s.stderr.others)
	if s.options.Folder == nil || len(all) == 0 {
		return nil
	}
	s.stderr.unasked, s.stderr.others = nil, nil
	return s.options.Folder.AddStderr(s.options.Arms, strings.Join(all, ""))
}

package targets

import (
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"strconv"
	"strings"
	"time"
)

// Starvation tells how long other work keeps the descendants of a process from running. Only Linux says.
type Starvation struct {
	proc   fs.FS
	parent string
	cpus   int
	// threads has the last reading of each, by its folder. It is nil if none was taken.
	threads map[string]turns
}

// turns is the time that a thread has run, and has waited to run.
type turns struct{ ran, waited time.Duration }

// WatchStarvation watches whatever this process starts.
func WatchStarvation() *Starvation {
	return &Starvation{proc: os.DirFS("/proc"), parent: strconv.Itoa(os.Getpid()), cpus: runtime.NumCPU()}
}

// Since returns a thread's longest wait since the last call, if that dwarfs what all of them ran.
// They count as one, or a server that spins would be excused by the copy of itself that it crowds out.
func (s *Starvation) Since() time.Duration {
	// Short of this, work that needs a quarter of its deadline still meets it.
	const dwarfs = 3
	before := s.threads
	if s.threads = nil; !s.crowded() {
		return 0
	}
	s.threads = map[string]turns{}
	s.read(s.parent)
	var all turns
	for thread, now := range s.threads {
		all = turns{all.ran + now.ran - before[thread].ran, max(all.waited, now.waited-before[thread].waited)}
	}
	if before == nil || all.waited < dwarfs*all.ran {
		return 0
	}
	return all.waited
}

func (s *Starvation) read(pid string) {
	threads, _ := fs.Glob(s.proc, pid+"/task/*") // the pattern is valid
	for _, thread := range threads {
		var now turns
		if _, err := fmt.Sscan(s.file(thread+"/schedstat"), &now.ran, &now.waited); err == nil && pid != s.parent {
			s.threads[thread] = now
		}
		for child := range strings.FieldsSeq(s.file(thread + "/children")) {
			s.read(child)
		}
	}
}

// crowded reports whether over two threads want each CPU just now. Otherwise nobody can starve.
func (s *Starvation) crowded() bool {
	var average float64
	var runnable int
	_, err := fmt.Sscanf(s.file("loadavg"), "%f %f %f %d/", &average, &average, &average, &runnable)
	return err == nil && runnable > 2*s.cpus
}

// file is empty for a thread that has ended, and on other systems.
func (s *Starvation) file(name string) string {
	content, _ := fs.ReadFile(s.proc, name)
	return string(content)
}

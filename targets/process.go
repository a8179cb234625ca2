package targets

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"time"
)

const (
	tailBytes = 8 << 10
	// lastWords bounds the wait for the end of stderr, which a grandchild may hold open.
	lastWords = 250 * time.Millisecond
)

// A Command says what to start.
type Command struct {
	Argv  []string
	Env   []string // added to this process's environment
	Dir   string
	Owner string // the name under which Leftovers and End find it

	// Stdin and Stdout are the null device when nil. The caller closes its copies.
	Stdin, Stdout *os.File
	ExtraFiles    []*os.File
	// LogsToStdout has its stdout kept with its stderr.
	LogsToStdout bool
}

// A Process is a started Command.
type Process struct {
	pid     int
	name    string
	done    chan struct{}
	exit    string    // set before done is closed
	ended   time.Time // likewise
	stderr  tail
	pipe    *os.File // of its stderr
	drained chan struct{}
}

// Start runs a command in a process group of its own.
func (k *Keeper) Start(c Command) (*Process, error) {
	if len(c.Argv) == 0 || c.Argv[0] == "" {
		return nil, errors.New("the command is empty")
	}
	if c.Dir != "" {
		// A missing folder would be reported as a missing program.
		if _, err := os.Stat(c.Dir); err != nil {
			return nil, fmt.Errorf("working folder of %q: %w", c.Argv[0], err)
		}
	}
	cmd := exec.Command(c.Argv[0], c.Argv[1:]...)
	cmd.Dir = c.Dir
	if c.Stdin != nil {
		cmd.Stdin = c.Stdin
	}
	if c.Stdout != nil {
		cmd.Stdout = c.Stdout
	}
	return k.start(cmd, c)
}

// StartCmd is Start for a command that is already made up, such as a shell's. Its Stderr has its stdout too.
func (k *Keeper) StartCmd(cmd *exec.Cmd, owner string) (*Process, error) {
	return k.start(cmd, Command{Argv: cmd.Args, Owner: owner, LogsToStdout: true})
}

func (k *Keeper) start(cmd *exec.Cmd, c Command) (*Process, error) {
	stderr, childEnd, err := os.Pipe()
	if err != nil {
		return nil, fmt.Errorf("start %q: %w", c.Argv[0], err)
	}
	defer childEnd.Close()
	cmd.Stderr = childEnd
	if c.LogsToStdout {
		cmd.Stdout = childEnd
	}
	ownGroup(cmd)

	k.mu.Lock()
	defer k.mu.Unlock()
	if k.closed {
		stderr.Close()
		return nil, fmt.Errorf("start %q: the run is over", c.Argv[0])
	}
	owner := k.family.number(c.Owner)
	cmd.Env = append(append(cmd.Environ(), c.Env...), k.family.marker(owner))
	handDown(cmd, c.ExtraFiles)
	if err := startGroup(cmd); err != nil {
		stderr.Close()
		return nil, startError(cmd, err)
	}
	p := &Process{pid: cmd.Process.Pid, name: asGiven(c.Argv)[0], pipe: stderr, done: make(chan struct{}), drained: make(chan struct{})}
	if !Contained(c.Argv) {
		setBrand(p.pid, k.family.brand(owner))
	}
	k.running[p.pid], k.family.groups[p.pid], k.stderrs[stderr] = p, owner, struct{}{}
	k.watchdog.tell(order{Group: p.pid})
	k.tasks.Go(func() { k.drain(p, stderr) })
	k.tasks.Go(func() { k.wait(p, cmd) })
	return p, nil
}

func startError(cmd *exec.Cmd, err error) error {
	name := cmd.Args[0]
	switch _, statErr := os.Stat(cmd.Path); {
	case errors.Is(err, exec.ErrNotFound):
		return fmt.Errorf("command %q was not found in PATH", name)
	case errors.Is(err, fs.ErrNotExist) && statErr == nil:
		return fmt.Errorf("command %q names an interpreter that was not found: check its first line", name)
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("command %q was not found", name)
	case errors.Is(err, fs.ErrPermission):
		return fmt.Errorf("command %q cannot be run: permission denied", name)
	}
	return fmt.Errorf("start %q: %w", name, err)
}

func (k *Keeper) drain(p *Process, stderr *os.File) {
	_, _ = io.Copy(&p.stderr, stderr) // it fails only when the pipe is taken away
	close(p.drained)
	k.mu.Lock()
	defer k.mu.Unlock()
	delete(k.stderrs, stderr)
	stderr.Close()
}

func (k *Keeper) wait(p *Process, cmd *exec.Cmd) {
	if err := cmd.Wait(); err != nil {
		p.exit = err.Error()
	} else {
		p.exit = cmd.ProcessState.String()
	}
	p.ended = time.Now()
	close(p.done)
	k.mu.Lock()
	defer k.mu.Unlock()
	delete(k.running, p.pid)
	k.forgetIfEmpty(p.pid)
}

// PID is the process's id, and its group's.
func (p *Process) PID() int { return p.pid }

// Done is closed when the process has ended and been reaped.
func (p *Process) Done() <-chan struct{} { return p.done }

// Exit says how the process ended, as in "exit status 1" or "signal: killed".
// It is empty until Done.
func (p *Process) Exit() string {
	select {
	case <-p.done:
		return p.exit
	default:
		return ""
	}
}

// Killed reports whether it has ended as Kill ends a process.
func (p *Process) Killed() bool { return p.Exit() == killedExit }

// Stderr is the tail of what the process and its descendants wrote there. It is
// foreign text, not yet made safe for a terminal.
func (p *Process) Stderr() string {
	if p.Exit() != "" {
		select {
		case <-p.drained:
		case <-time.After(time.Until(p.ended.Add(lastWords))):
		}
	}
	return p.stderr.String()
}

// CloseStderr makes the process's further writes there fail, as they do once its host has gone.
func (p *Process) CloseStderr() { _ = p.pipe.Close() }

// A tail keeps up to the last tailBytes written to it. It begins with a whole line that is not indented,
// if one is near, so that a reader can tell by their overlap what is new since an earlier reading.
type tail struct {
	mu   sync.Mutex
	kept []byte
}

var lineStart = regexp.MustCompile(`\n\S`)

func (t *tail) Write(b []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.kept = append(t.kept, b...)
	if over := len(t.kept) - tailBytes; over > 0 {
		if at := lineStart.FindIndex(t.kept[over-1 : over+tailBytes/4]); at != nil {
			over += at[0]
		}
		t.kept = append(t.kept[:0], t.kept[over:]...)
	}
	return len(b), nil
}

func (t *tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return strings.TrimSpace(string(t.kept))
}

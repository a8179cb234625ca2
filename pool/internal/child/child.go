// Package child runs a stdio server and ends it, with its descendants.
package child

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"unicode"
)

const (
	stdinGrace = time.Second     // from the end of input to SIGTERM
	termGrace  = 2 * time.Second // from SIGTERM to SIGKILL
	// pipeGrace is how long a pipe is read once the child is dead, in case a
	// process out of our reach holds it open.
	pipeGrace = 500 * time.Millisecond
	tailBytes = 4096
)

// Config describes the program.
type Config struct {
	Command []string
	Env     []string
	Dir     string
	Stderr  io.Writer
	// OnExit, if set, is called by Close, once stderr is drained.
	OnExit func(pid int, status, stderr string, asked bool)
}

// Process is a running child. Read and Write use its stdout and stdin.
type Process struct {
	cmd                   *exec.Cmd
	group                 group
	stdin, stdout, stderr *os.File
	grace                 context.Context
	closing               atomic.Bool
	// unasked is true if the child ended, or stopped reading, before Close.
	unasked    atomic.Bool
	onExit     func(pid int, status, stderr string, asked bool)
	exited     chan struct{} // the child is reaped
	silent     chan struct{} // nothing holds stderr any more
	goroutines sync.WaitGroup

	mu   sync.Mutex
	tail []byte
}

// Start runs the program. Once grace has ended, Close waits for nothing before it kills.
func Start(grace context.Context, cfg Config) (*Process, error) {
	var ours, theirs [3]*os.File
	defer closeAll(&theirs)
	for i := range ours {
		r, w, err := os.Pipe()
		if err != nil {
			closeAll(&ours)
			return nil, err
		}
		if ours[i], theirs[i] = r, w; i == 0 {
			ours[i], theirs[i] = w, r
		}
	}
	cmd := exec.Command(cfg.Command[0], cfg.Command[1:]...)
	cmd.Dir = cfg.Dir
	cmd.Env = append(cmd.Environ(), cfg.Env...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = theirs[0], theirs[1], theirs[2]
	p := &Process{
		cmd: cmd, stdin: ours[0], stdout: ours[1], stderr: ours[2], grace: grace, onExit: cfg.OnExit,
		exited: make(chan struct{}), silent: make(chan struct{}),
	}
	started := make(chan error)
	p.goroutines.Go(func() { p.run(started) })
	if err := <-started; err != nil {
		closeAll(&ours)
		return nil, err
	}
	p.goroutines.Go(func() { p.keepStderr(cfg.Stderr) })
	return p, nil
}

func closeAll(files *[3]*os.File) {
	for _, f := range files {
		f.Close()
	}
}

func (p *Process) run(started chan<- error) {
	// Linux sends the parent-death signal when the starting thread ends, so keep it.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var err error
	p.group, err = start(p.cmd)
	started <- err
	if err != nil {
		return
	}
	_ = p.cmd.Wait() // Read reports the state
	if !p.closing.Load() {
		p.unasked.Store(true)
		p.group.kill() // survivors would hold the pipes open
		time.AfterFunc(pipeGrace, func() { p.stdout.Close() })
	}
	close(p.exited)
}

func (p *Process) keepStderr(copyTo io.Writer) {
	defer close(p.silent)
	buf := make([]byte, tailBytes)
	for {
		n, err := p.stderr.Read(buf)
		if err != nil {
			return
		}
		p.mu.Lock()
		p.tail = append(p.tail, buf[:n]...)
		p.tail = append(p.tail[:0], p.tail[max(0, len(p.tail)-tailBytes):]...)
		p.mu.Unlock()
		if copyTo != nil {
			_, _ = copyTo.Write(buf[:n]) // a broken log must not stop the draining
		}
	}
}

// Explain adds the end of the child's stderr, if it wrote any, to err.
func (p *Process) Explain(err error) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	tail := strings.TrimSpace(strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' && r != '\t' {
			return -1
		}
		return r
	}, string(p.tail)))
	if tail == "" {
		return err
	}
	return fmt.Errorf("%w; its stderr ended with: %s", err, tail)
}

// Write counts every byte that the child may have read, since the rest is sent to its replacement.
func (p *Process) Write(b []byte) (int, error) {
	n, err := p.stdin.Write(b)
	if runtime.GOOS == "windows" {
		n = len(b) // there a failed write counts none, however many were read
	}
	if err != nil && !p.closing.Load() {
		p.unasked.Store(true)
	}
	return n, err
}

// Read's error, at the end of the output, says how the child died.
func (p *Process) Read(b []byte) (int, error) {
	n, err := p.stdout.Read(b)
	if err == nil || p.closing.Load() {
		return n, err
	}
	if !p.await(p.exited, pipeGrace) {
		return n, p.Explain(errors.New("the server closed its stdout"))
	}
	p.await(p.silent, pipeGrace)
	return n, p.Explain(fmt.Errorf("the server exited (%s)", p.cmd.ProcessState))
}

func (p *Process) await(event <-chan struct{}, limit time.Duration) bool {
	select {
	case <-event:
		return true
	case <-time.After(limit):
	case <-p.grace.Done():
	}
	return false
}

// Close ends the input, then sends SIGTERM and SIGKILL to the process group,
// each as soon as the step before has worked or had its time.
func (p *Process) Close() error {
	p.closing.Store(true)
	strays := findStrays(p.cmd.Process, p.exited)
	p.stdin.Close()
	p.await(p.exited, stdinGrace)
	deadline := time.Now().Add(termGrace)
	p.group.terminate()
	p.await(p.exited, termGrace)
	if len(strays) == 0 {
		p.await(p.silent, time.Until(deadline)) // a wrapper dies sooner than the server behind it
	}
	p.group.kill()
	for _, stray := range strays {
		_ = stray.Kill()
		_ = stray.Release()
	}
	<-p.exited
	select {
	case <-p.silent:
	case <-time.After(pipeGrace):
	}
	p.stdout.Close()
	p.stderr.Close()
	p.goroutines.Wait()
	p.group.release()
	if p.onExit != nil {
		p.onExit(p.cmd.Process.Pid, p.cmd.ProcessState.String(), string(p.tail), !p.unasked.Load())
	}
	return nil
}

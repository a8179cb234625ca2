//go:build linux

package defects

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"sync"
	"syscall"

	"github.com/tidwall/gjson"
)

// child is a stdio server.
type child struct {
	cmd    *exec.Cmd
	stdin  io.WriteCloser
	stdout io.ReadCloser
	// victim is what stop kills: the process group, unless the client is defective.
	victim int
	reaped chan struct{}

	mu sync.Mutex
	// waiting holds the callers of each id, oldest first. Only a defective client has two.
	waiting map[int64][]chan []byte
}

func spawn(s *session) (_ *child, err error) {
	c := &child{cmd: exec.Command(s.server.Command[0], s.server.Command[1:]...), reaped: make(chan struct{}), waiting: map[int64][]chan []byte{}}
	c.cmd.Env = append(os.Environ(), s.server.Env...)
	c.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if c.stdin, err = c.cmd.StdinPipe(); err != nil {
		return nil, err
	}
	if c.stdout, err = c.cmd.StdoutPipe(); err != nil {
		return nil, err
	}
	if err := c.cmd.Start(); err != nil {
		return nil, err
	}
	if c.victim = -c.cmd.Process.Pid; s.defect == killsOnlyWrapper {
		c.victim = c.cmd.Process.Pid
	}
	go func() {
		defer close(c.reaped)
		c.read()
		s.end()
		_ = c.cmd.Wait()
	}()
	return c, nil
}

func (c *child) read() {
	for lines := bufio.NewScanner(c.stdout); lines.Scan(); {
		id := gjson.GetBytes(lines.Bytes(), "id").Int()
		c.mu.Lock()
		if callers := c.waiting[id]; len(callers) > 0 {
			callers[0] <- bytes.Clone(lines.Bytes())
			c.waiting[id] = callers[1:]
		}
		c.mu.Unlock()
	}
}

func (c *child) send(message string) error {
	_, err := io.WriteString(c.stdin, message+"\n")
	return err
}

func (c *child) exchange(ctx context.Context, id int64, message string) ([]byte, error) {
	reply := make(chan []byte, 1)
	c.mu.Lock()
	c.waiting[id] = append(c.waiting[id], reply)
	c.mu.Unlock()
	if err := c.send(message); err != nil {
		return nil, err
	}
	select {
	case line := <-reply:
		return line, nil
	case <-c.reaped:
		return nil, errors.New("the server has exited")
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (c *child) stop() {
	_ = c.stdin.Close()
	select {
	case <-c.reaped:
		return
	default:
	}
	_ = syscall.Kill(c.victim, syscall.SIGKILL)
	_ = c.stdout.Close()
	<-c.reaped
}

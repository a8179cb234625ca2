//go:build linux

package acceptance

import (
	"bufio"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/mcpquake/mcpquake/internal/base/shell"
	"github.com/mcpquake/mcpquake/targets"
)

// daemon stands in for Docker's. A container is a child of the test, so it is
// outside mcpquake's process tree and outlives its client. An image is a command.
type daemon struct {
	// client is the program to use as docker.
	client string
	// refused lists the commands that fail.
	refused []string

	mu         sync.Mutex
	containers map[string]*standInContainer
	heard      []string
	started    int
}

type standInContainer struct {
	labels []string
	cmd    *exec.Cmd
	ended  chan struct{}
}

type daemonReply struct {
	Out, Err string
	Code     int
}

func newDaemon(t *testing.T, refused ...string) *daemon {
	dir, err := os.MkdirTemp("", "engine")
	if err != nil {
		t.Fatal(err)
	}
	d := &daemon{client: filepath.Join(dir, "docker"), refused: refused, containers: map[string]*standInContainer{}}
	socket := filepath.Join(dir, "socket")
	if err := os.WriteFile(d.client, []byte("#!/bin/sh\nexec "+shell.Join(self, "docker", socket)+` "$@"`+"\n"), 0o700); err != nil {
		t.Fatal(err)
	}
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: socket, Net: "unix"})
	if err != nil {
		t.Fatal(err)
	}
	var serving sync.WaitGroup
	serving.Go(func() {
		for conn, err := listener.AcceptUnix(); err == nil; conn, err = listener.AcceptUnix() {
			serving.Go(func() { d.serve(conn) })
		}
	})
	t.Cleanup(func() {
		listener.Close()
		for _, id := range d.list("") {
			d.act([]string{"rm", id})
		}
		serving.Wait()
		os.RemoveAll(dir)
	})
	return d
}

func (d *daemon) serve(conn *net.UnixConn) {
	defer conn.Close()
	input := bufio.NewReader(conn)
	line, _ := input.ReadBytes('\n')
	var words []string
	if json.Unmarshal(line, &words) != nil {
		return
	}
	d.mu.Lock()
	d.heard = append(d.heard, strings.Join(words, " "))
	d.mu.Unlock()
	switch {
	case slices.Contains(d.refused, words[0]):
		_ = json.NewEncoder(conn).Encode(daemonReply{Err: "permission denied by policy", Code: 1})
	case words[0] == "run":
		d.run(words[1:], input, conn)
	default:
		_ = json.NewEncoder(conn).Encode(d.act(words))
	}
}

// run sends the container's id, and then relays its streams.
func (d *daemon) run(words []string, input io.Reader, conn *net.UnixConn) {
	id, c := strings.ToLower(rand.Text()), &standInContainer{ended: make(chan struct{})}
	for ; strings.HasPrefix(words[0], "-"); words = words[1:] {
		if words[0] == "--label" {
			c.labels, words = append(c.labels, words[1]), words[1:]
		}
	}
	c.cmd = exec.Command(words[0], words[1:]...)
	c.cmd.Env, c.cmd.Stdout = append(os.Environ(), "GORACE=atexit_sleep_ms=0"), conn
	stdin, _ := c.cmd.StdinPipe()
	fmt.Fprintln(conn, id)
	d.mu.Lock()
	if c.cmd.Start() != nil {
		d.mu.Unlock()
		return
	}
	d.containers[id] = c
	d.started++
	d.mu.Unlock()
	var feeding sync.WaitGroup
	feeding.Go(func() {
		_, _ = io.Copy(stdin, input)
		stdin.Close()
	})
	_ = c.cmd.Wait()
	close(c.ended)
	conn.Close()
	feeding.Wait()
}

func (d *daemon) list(label string) (ids []string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for id, c := range d.containers {
		if label == "" || slices.Contains(c.labels, label) {
			ids = append(ids, id)
		}
	}
	return ids
}

func (d *daemon) act(words []string) (reply daemonReply) {
	last := words[len(words)-1]
	if words[0] == "ps" {
		return daemonReply{Out: strings.Join(d.list(strings.TrimPrefix(last, "label=")), "\n")}
	}
	d.mu.Lock()
	c := d.containers[last]
	d.mu.Unlock()
	if c == nil {
		return daemonReply{Err: "No such container: " + last, Code: 1}
	}
	pid := c.cmd.Process.Pid
	switch words[0] {
	case "inspect":
		reply.Out = fmt.Sprintf(`[{"Id": %q, "State": {"Running": %t, "Pid": %d}}]`, last, targets.Alive(pid), pid)
	case "stats":
		usage, _ := targets.Measure(pid)
		reply.Out = fmt.Sprintf("%.4gMiB / 7.7GiB\n", float64(usage.RSS)/(1<<20))
	case "kill", "pause", "unpause":
		sent := map[string]syscall.Signal{"kill": syscall.SIGKILL, "pause": syscall.SIGSTOP, "unpause": syscall.SIGCONT}[words[0]]
		if slices.Contains(words, "TERM") {
			sent = syscall.SIGTERM
		}
		if c.cmd.Process.Signal(sent) != nil {
			return daemonReply{Err: "container is not running", Code: 1}
		}
	case "wait":
		<-c.ended
		reply.Code = c.cmd.ProcessState.ExitCode() & 0xff
	case "rm":
		_ = c.cmd.Process.Kill()
		<-c.ended
		d.mu.Lock()
		delete(d.containers, last)
		d.mu.Unlock()
	default:
		return daemonReply{Err: "unknown command", Code: 1}
	}
	return reply
}

func (d *daemon) hasHeard(start string) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.ContainsFunc(d.heard, func(line string) bool { return strings.HasPrefix(line, start) })
}

// standInClient passes SIGTERM on to the container, as Docker's does.
func standInClient(socket string, words []string) int {
	conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: socket, Net: "unix"})
	if err != nil || json.NewEncoder(conn).Encode(words) != nil {
		return 125
	}
	output := bufio.NewReader(conn)
	if words[0] != "run" {
		var reply daemonReply
		if json.NewDecoder(output).Decode(&reply) != nil {
			return 125
		}
		fmt.Print(reply.Out)
		fmt.Fprint(os.Stderr, reply.Err)
		return reply.Code
	}
	id, _ := output.ReadString('\n')
	id = strings.TrimSpace(id)
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGTERM)
	go func() {
		for range signals {
			standInClient(socket, []string{"kill", "--signal", "TERM", id})
		}
	}()
	if slices.Contains(words, "-i") {
		go func() {
			_, _ = io.Copy(conn, os.Stdin)
			_ = conn.CloseWrite()
		}()
	}
	_, _ = io.Copy(os.Stdout, output)
	return standInClient(socket, []string{"wait", id})
}

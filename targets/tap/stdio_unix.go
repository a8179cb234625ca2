//go:build unix

package tap

import (
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/mcpquake/mcpquake/results/journal"
	"github.com/mcpquake/mcpquake/targets"
)

// Stdio starts a tap that listens on a unix socket for shims. See Shim.
func Stdio(opts Options, socket string) (*Tap, error) {
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: socket, Net: "unix"})
	if err != nil {
		return nil, fmt.Errorf("start the tap: %w", err)
	}
	t := newTap(opts, listener, socket)
	t.acceptShims(listener, func(shim net.Conn) { t.meet(shim.(*net.UnixConn)) })
	return t, nil
}

// Shim is what a client spawns in place of a stdio server. It hands its pipes to
// the tap at socket, takes two of the tap's, and becomes the server, so that the
// client sees the real pid, exit status and stderr. It returns only on failure.
func Shim(socket string, argv []string) error {
	tap, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: socket, Net: "unix"})
	if err != nil {
		return fmt.Errorf("the run that this server belonged to is over: %w", err)
	}
	if _, _, err := tap.WriteMsgUnix([]byte(strconv.Itoa(os.Getpid())), unix.UnixRights(0, 1), nil); err != nil {
		return err
	}
	_, pipes, err := receivePipes(tap)
	if err != nil {
		return errDown
	}
	for i, fd := range pipes {
		if err := errors.Join(unix.Dup2(fd, i), unix.Close(fd)); err != nil {
			return err
		}
	}
	return targets.Become(argv, os.Environ())
}

func receivePipes(conn *net.UnixConn) (text string, pipes []int, err error) {
	_ = conn.SetReadDeadline(time.Now().Add(dialTimeout))
	data, control := make([]byte, 32), make([]byte, unix.CmsgSpace(8))
	n, controlLength, _, _, err := conn.ReadMsgUnix(data, control)
	if err != nil {
		return "", nil, err
	}
	parts, err := unix.ParseSocketControlMessage(control[:controlLength])
	if err != nil || len(parts) != 1 {
		return "", nil, errors.New("no pipes came")
	}
	if pipes, err = unix.ParseUnixRights(&parts[0]); err == nil && len(pipes) != 2 {
		err = errors.New("too few pipes came")
	}
	return string(data[:n]), pipes, err
}

// meet puts the tap between a shim's client and the server that the shim becomes.
func (t *Tap) meet(shim *net.UnixConn) {
	defer shim.Close()
	text, fds, err := receivePipes(shim)
	if err != nil {
		return
	}
	// Only a non-blocking file can be closed under a read.
	_, _ = unix.SetNonblock(fds[0], true), unix.SetNonblock(fds[1], true)
	p := &pipes{fromClient: os.NewFile(uintptr(fds[0]), "stdin"), toClient: os.NewFile(uintptr(fds[1]), "stdout")}
	pid, err := strconv.Atoi(text)
	if err != nil || t.down.Load() {
		t.opts.Record(journal.Event{Kind: journal.ConnRefused})
		p.close()
		return
	}
	var stdin, stdout *os.File
	var inErr, outErr error
	stdin, p.toServer, inErr = os.Pipe()
	p.fromServer, stdout, outErr = os.Pipe()
	if err = errors.Join(inErr, outErr); err == nil {
		// Fd also puts these ends in blocking mode, which is what a server expects.
		_, _, err = shim.WriteMsgUnix([]byte{0}, unix.UnixRights(int(stdin.Fd()), int(stdout.Fd())), nil)
	}
	_, _, _ = stdin.Close(), stdout.Close(), shim.Close()
	if err != nil {
		p.close()
		return
	}
	t.observe(pid, p)
}

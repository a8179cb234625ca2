package tap

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"time"

	"golang.org/x/sys/windows"

	"github.com/mcpquake/mcpquake/results/journal"
	"github.com/mcpquake/mcpquake/targets"
)

// A door is how a shim finds the tap. Any local program can reach a port, so the tap asks for the key.
type door struct{ Address, Key string }

// An offer names four handles of the shim's, in the order of the fields of pipes, for the tap to copy.
type offer struct {
	Key     string
	PID     int
	Handles [4]windows.Handle
}

// Stdio starts a tap for shims, and writes the way to it in the file socket. See Shim.
func Stdio(opts Options, socket string) (*Tap, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, fmt.Errorf("start the tap: %w", err)
	}
	d := door{listener.Addr().String(), rand.Text()}
	way, _ := json.Marshal(d) // two strings
	if err := os.WriteFile(socket, way, 0o600); err != nil {
		return nil, errors.Join(fmt.Errorf("start the tap: %w", err), listener.Close())
	}
	t := newTap(opts, listener, socket)
	t.acceptShims(listener, func(shim net.Conn) { t.meet(shim, d.Key) })
	return t, nil
}

// Shim is what a client spawns in place of a stdio server. It hands its pipes to the tap at socket, with two
// new ones, and runs the server on those. The client sees its exit status and stderr. It returns only on failure.
func Shim(socket string, argv []string) error {
	var d door
	way, err := os.ReadFile(socket)
	if err == nil {
		err = json.Unmarshal(way, &d)
	}
	var tap net.Conn
	if err == nil {
		tap, err = net.Dial("tcp", d.Address)
	}
	if err != nil {
		return fmt.Errorf("the run that this server belonged to is over: %w", err)
	}
	stdin, toServer, inErr := os.Pipe()
	fromServer, stdout, outErr := os.Pipe()
	if err := errors.Join(inErr, outErr); err != nil {
		return err
	}
	given := pipes{os.Stdin, toServer, fromServer, os.Stdout}
	o := offer{Key: d.Key, PID: os.Getpid()}
	for i, file := range []*os.File{given.fromClient, given.toServer, given.fromServer, given.toClient} {
		o.Handles[i] = windows.Handle(file.Fd())
	}
	if err := json.NewEncoder(tap).Encode(o); err != nil {
		return err
	}
	_ = tap.SetReadDeadline(time.Now().Add(dialTimeout))
	if _, err := tap.Read(make([]byte, 1)); err != nil {
		return errDown
	}
	given.close()
	_ = tap.Close()
	os.Stdin, os.Stdout = stdin, stdout
	return targets.Become(argv, os.Environ())
}

// meet puts the tap between a shim's client and the server that the shim runs.
func (t *Tap) meet(shim net.Conn, key string) {
	defer shim.Close()
	_ = shim.SetDeadline(time.Now().Add(dialTimeout))
	var o offer
	if json.NewDecoder(io.LimitReader(shim, 1<<10)).Decode(&o) != nil || o.Key != key {
		return
	}
	if t.down.Load() {
		t.opts.Record(journal.Event{Kind: journal.ConnRefused})
		return
	}
	// While this is open, no other process can get the id by which faults find the server.
	process, err := windows.OpenProcess(windows.PROCESS_DUP_HANDLE, false, uint32(o.PID))
	if err != nil {
		return
	}
	defer windows.CloseHandle(process) //nolint:errcheck // it is open
	p := new(pipes)
	for i, file := range []**os.File{&p.fromClient, &p.toServer, &p.fromServer, &p.toClient} {
		var ours windows.Handle
		if windows.DuplicateHandle(process, o.Handles[i], windows.CurrentProcess(), &ours, 0, false, windows.DUPLICATE_SAME_ACCESS) != nil {
			p.close()
			return
		}
		*file = os.NewFile(uintptr(ours), "pipe")
	}
	if _, err := shim.Write([]byte{0}); err != nil {
		p.close()
		return
	}
	t.observe(o.PID, p)
}

package targets

import (
	"net"
	"os"
	"slices"
	"testing"
)

func TestAClosedConnectionLeavesRemains(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	before, _ := socketsHeld(os.Getpid())
	conn, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	made := connection{conn.LocalAddr().(*net.TCPAddr).AddrPort().Port(), listener.Addr().(*net.TCPAddr).AddrPort()}
	if held, _ := socketsHeld(os.Getpid()); held == before || slices.Contains(remains(os.Getpid()), made) {
		t.Error("it does not show as open")
	}
	conn.Close()
	if !slices.Contains(remains(os.Getpid()), made) {
		t.Error("nothing is left of it")
	}
}

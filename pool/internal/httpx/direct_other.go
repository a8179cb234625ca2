//go:build !linux || !(amd64 || arm64) || race

package httpx

import (
	"net"
	"syscall"
)

// newDirect leaves the socket as it is. The race detector learns of order from the usual calls.
func newDirect(socket *net.TCPConn, _ syscall.RawConn) net.Conn { return socket }

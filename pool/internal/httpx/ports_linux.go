package httpx

import (
	"syscall"

	"golang.org/x/sys/unix"
)

// manySockets is a descriptor's number that shows that even ports are getting scarce.
const manySockets = 8192

// useAllPorts keeps a dial cheap among thousands of connections. Linux tries every even port, of about 14,000,
// before an odd one, unless the socket names a range. Until there are many, odd ones are left to listeners.
func useAllPorts(_, _ string, socket syscall.RawConn) error {
	return socket.Control(func(fd uintptr) {
		if fd >= manySockets {
			// From port 1, with no upper bound, is still the system's range. A kernel that refuses it is only slower.
			_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_IP, unix.IP_LOCAL_PORT_RANGE, 1)
		}
	})
}

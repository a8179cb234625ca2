package oserr

import (
	"syscall"

	"golang.org/x/sys/windows"
)

var (
	refused    = []syscall.Errno{windows.WSAECONNREFUSED, windows.ERROR_CONNECTION_REFUSED}
	reset      = []syscall.Errno{windows.WSAECONNRESET, windows.WSAECONNABORTED, windows.ERROR_NETNAME_DELETED}
	brokenPipe = []syscall.Errno{windows.ERROR_BROKEN_PIPE, windows.ERROR_NO_DATA}
	outOfFiles = []syscall.Errno{windows.WSAEMFILE, windows.ERROR_TOO_MANY_OPEN_FILES}
	// A connect that finds no port fails with either of the first two.
	outOfPorts = []syscall.Errno{windows.WSAENOBUFS, windows.WSAEADDRINUSE, windows.WSAEADDRNOTAVAIL}
)

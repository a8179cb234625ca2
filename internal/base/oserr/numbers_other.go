//go:build !windows

package oserr

import "syscall"

var (
	refused    = []syscall.Errno{syscall.ECONNREFUSED}
	reset      = []syscall.Errno{syscall.ECONNRESET}
	brokenPipe = []syscall.Errno{syscall.EPIPE}
	outOfFiles = []syscall.Errno{syscall.EMFILE, syscall.ENFILE}
	outOfPorts = []syscall.Errno{syscall.EADDRNOTAVAIL}
)

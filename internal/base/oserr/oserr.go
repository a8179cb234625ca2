// Package oserr recognises the system's errors, which Windows numbers in its own way.
package oserr

import (
	"errors"
	"slices"
	"syscall"
)

func among(err error, numbers []syscall.Errno) bool {
	number, ok := errors.AsType[syscall.Errno](err)
	return ok && slices.Contains(numbers, number)
}

// Refused reports whether nothing listened.
func Refused(err error) bool { return among(err, refused) }

// Reset reports whether the peer reset the connection.
func Reset(err error) bool { return among(err, reset) }

// BrokenPipe reports whether a pipe's reader had gone.
func BrokenPipe(err error) bool { return among(err, brokenPipe) }

// OutOfFiles reports whether the process or the system had no descriptor left.
func OutOfFiles(err error) bool { return among(err, outOfFiles) }

// OutOfPorts reports whether no ephemeral port was free.
func OutOfPorts(err error) bool { return among(err, outOfPorts) }

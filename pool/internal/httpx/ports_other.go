//go:build !linux

package httpx

import "syscall"

func useAllPorts(_, _ string, _ syscall.RawConn) error { return nil }

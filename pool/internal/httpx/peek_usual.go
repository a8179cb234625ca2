//go:build unix && (!linux || !(amd64 || arm64) || race)

package httpx

import "syscall"

func peekByte(fd uintptr) (int, error) {
	var b [1]byte
	n, _, err := syscall.Recvfrom(int(fd), b[:], syscall.MSG_PEEK)
	return n, err
}

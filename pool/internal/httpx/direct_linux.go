//go:build (amd64 || arm64) && !race

package httpx

import (
	"io"
	"net"
	"os"
	"syscall"
	"unsafe"
)

// direct is a socket whose reads and writes, which cannot block, are hidden from the scheduler.
// Each one that it sees wakes its monitor thread, which at a modest rate costs more than the call.
type direct struct {
	*net.TCPConn
	raw     syscall.RawConn
	in, out transfer
}

// transfer is one read or write under way.
type transfer struct {
	call  uintptr
	data  []byte
	moved int
	errno syscall.Errno
	try   func(fd uintptr) bool // a method value, made once
}

func newDirect(socket *net.TCPConn, raw syscall.RawConn) net.Conn {
	d := &direct{TCPConn: socket, raw: raw, in: transfer{call: syscall.SYS_RECVFROM}, out: transfer{call: syscall.SYS_SENDTO}}
	d.in.try, d.out.try = d.in.attempt, d.out.attempt
	return d
}

func move(call, fd uintptr, data []byte, flags uintptr) (int, syscall.Errno) {
	for {
		n, _, errno := syscall.RawSyscall6(call, fd, uintptr(unsafe.Pointer(unsafe.SliceData(data))), uintptr(len(data)), flags|syscall.MSG_NOSIGNAL, 0, 0)
		if errno == 0 {
			return int(n), 0
		} else if errno != syscall.EINTR {
			return 0, errno
		}
	}
}

func (t *transfer) attempt(fd uintptr) (done bool) {
	t.moved, t.errno = move(t.call, fd, t.data, 0)
	return t.errno != syscall.EAGAIN
}

func (d *direct) run(t *transfer, op string, wait func(func(uintptr) bool) error, data []byte) (int, error) {
	t.data, t.moved = data, 0
	err := wait(t.try)
	t.data = nil
	if err == nil && t.errno != 0 {
		err = &net.OpError{Op: op, Net: "tcp", Source: d.LocalAddr(), Addr: d.RemoteAddr(), Err: os.NewSyscallError(op, t.errno)}
	}
	return t.moved, err
}

func (d *direct) Read(p []byte) (int, error) {
	n, err := d.run(&d.in, "read", d.raw.Read, p)
	if n == 0 && err == nil && len(p) > 0 {
		return 0, io.EOF
	}
	return n, err
}

func (d *direct) Write(p []byte) (written int, err error) {
	for written < len(p) && err == nil {
		var n int
		n, err = d.run(&d.out, "write", d.raw.Write, p[written:])
		written += n
	}
	return written, err
}

func peekByte(fd uintptr) (int, error) {
	var b [1]byte
	n, errno := move(syscall.SYS_RECVFROM, fd, b[:], syscall.MSG_PEEK)
	if errno != 0 {
		return 0, errno
	}
	return n, nil
}

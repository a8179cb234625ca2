package driver

import (
	"errors"
	"net"
	"os"
	"syscall"
	"testing"

	"github.com/mcpquake/mcpquake/pool"
)

func TestOnlyLikeErrorsCountAsRepeats(t *testing.T) {
	var met troubles
	_, _ = met.failed(errors.New("no order 51234")), met.failed(errors.New("no order 98761"))
	if got := met.drain(); got.Repeats != 2 || got.FirstError != "no order 51234" || got.Shortage != 0 {
		t.Errorf("after two alike: %+v", got)
	}
	_, _ = met.failed(errors.New("HTTP 503")), met.failed(errors.New("no order 51234"))
	if got := met.drain().Repeats; got != -1 {
		t.Errorf("after another: %d", got)
	}
}

func TestAShortageIsToldByItsCause(t *testing.T) {
	for errno, want := range map[syscall.Errno]Shortage{syscall.EMFILE: OutOfDescriptors, syscall.EADDRNOTAVAIL: OutOfPorts, syscall.ECONNREFUSED: 0} {
		var met troubles
		var server pool.Server
		met.watch(0, &server)
		server.OnDialError(&net.OpError{Op: "dial", Err: os.NewSyscallError("connect", errno)})
		_ = met.failed(&pool.ToolError{Text: "too many open files"})
		if got := met.drain().Shortage; got != want {
			t.Errorf("%v: %d", errno, got)
		}
	}
}

//go:build unix

// Package turns lets a test have the machine to itself. go test runs several
// packages at once, each in its own process, so the turns are kept in file locks.
package turns

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"
)

const mostTries = 3

// Try calls run beside other turns or, if alone, once they have ended. A run that
// starved has given no verdict, so it is tried again, alone. Turns must not nest.
func Try(t testing.TB, alone bool, run func() (starved bool)) {
	t.Helper()
	take := func(alone bool) bool {
		defer enter(t, alone).Close()
		return run()
	}
	for tries := 1; take(alone || tries > 1) && tries < mostTries; tries++ {
		t.Log("the machine was too busy; running it again, alone")
	}
}

// Hold takes a turn that lasts until the test has been cleaned up.
func Hold(t testing.TB, alone bool) {
	t.Helper()
	room := enter(t, alone)
	t.Cleanup(func() { _ = room.Close() })
}

func enter(t testing.TB, alone bool) *os.File {
	t.Helper()
	// Whoever waits to be alone holds the door, or a stream of shared turns would never let it in.
	defer lock(t, "door", unix.LOCK_EX).Close()
	if alone {
		return lock(t, "room", unix.LOCK_EX)
	}
	return lock(t, "room", unix.LOCK_SH)
}

func lock(t testing.TB, name string, mode int) *os.File {
	t.Helper()
	path := filepath.Join(os.TempDir(), fmt.Sprintf("mcpquake-tests-%d-%s.lock", os.Getuid(), name))
	file, err := os.OpenFile(path, os.O_CREATE|os.O_RDWR, 0o600)
	if err == nil {
		err = unix.Flock(int(file.Fd()), mode)
	}
	if err != nil {
		t.Fatal(err)
	}
	return file
}

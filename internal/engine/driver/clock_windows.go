package driver

import (
	"sync"
	"time"
	"unsafe"

	"golang.org/x/sys/windows"
)

// Go's clocks move only at the system's tick, up to 16 ms. A cause and its effect
// would get one time, and the journal could not tell their order.

var (
	kernel32       = windows.NewLazySystemDLL("kernel32.dll")
	queryCounter   = kernel32.NewProc("QueryPerformanceCounter")
	queryFrequency = kernel32.NewProc("QueryPerformanceFrequency")
)

// Neither query can fail.
var countsPerSecond = sync.OnceValue(func() (n int64) {
	_, _, _ = queryFrequency.Call(uintptr(unsafe.Pointer(&n)))
	return n
})

func readMonotonic() time.Duration {
	var counts int64
	_, _, _ = queryCounter.Call(uintptr(unsafe.Pointer(&counts)))
	rate := countsPerSecond()
	return time.Duration(counts/rate)*time.Second + time.Duration(counts%rate)*time.Second/time.Duration(rate)
}

func readClocks() (wall time.Time, monotonic time.Duration) {
	var now windows.Filetime
	windows.GetSystemTimePreciseAsFileTime(&now)
	return time.Unix(0, now.Nanoseconds()), readMonotonic()
}

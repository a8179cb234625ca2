package text

import (
	"regexp"
	"sync"
)

// Pattern compiles an expression when it is first used. Each shim and watchdog starts this program
// again, and would pay milliseconds and megabytes for counted repeats and Unicode classes.
func Pattern(expr string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(expr) })
}

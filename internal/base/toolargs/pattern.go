package toolargs

import (
	"regexp"
	"sync"
)

// lazily compiles a pattern at its first use. Every process of a run is this executable, and most make no argument.
func lazily(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}

//go:build !unix

package tap

import (
	"errors"
	"fmt"
)

var errNoShim = fmt.Errorf("observing a stdio server needs a Unix system: %w", errors.ErrUnsupported)

// Stdio needs descriptor passing, which this system lacks.
func Stdio(Options, string) (*Tap, error) { return nil, errNoShim }

// Shim needs descriptor passing, which this system lacks.
func Shim(string, []string) error { return errNoShim }

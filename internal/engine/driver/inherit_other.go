//go:build !unix

package driver

import "os"

func inherit(fd int) *os.File { return os.NewFile(uintptr(fd), "subject") }

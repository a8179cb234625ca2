//go:build unix && !linux && !darwin

package child

import (
	"os"
	"syscall"
)

func attributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }

func findStrays(*os.Process, <-chan struct{}) []*os.Process { return nil }

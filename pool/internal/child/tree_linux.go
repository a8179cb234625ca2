package child

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
)

func attributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}

// findStrays returns the descendants of a living child that have left its group.
// It follows the kernel's lists of children: a scan of the whole process table
// would cost more than a short session does.
func findStrays(child *os.Process, exited <-chan struct{}) (strays []*os.Process) {
	select {
	case <-exited:
		return nil
	default:
	}
	for queue := []int{child.Pid}; len(queue) > 0; queue = queue[1:] {
		lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", queue[0]))
		for _, list := range lists {
			pids, _ := os.ReadFile(list) // a thread may have just ended
			for field := range strings.FieldsSeq(string(pids)) {
				pid, err := strconv.Atoi(field)
				if err != nil {
					continue
				}
				queue = append(queue, pid)
				if group, err := syscall.Getpgid(pid); err == nil && group != child.Pid {
					if stray, err := os.FindProcess(pid); err == nil {
						strays = append(strays, stray)
					}
				}
			}
		}
	}
	return strays
}

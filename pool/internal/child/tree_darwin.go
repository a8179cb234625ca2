package child

import (
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

func attributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }

// findStrays returns the descendants of a living child that have left its group.
func findStrays(child *os.Process, exited <-chan struct{}) (strays []*os.Process) {
	select {
	case <-exited:
		return nil
	default:
	}
	processes, _ := unix.SysctlKinfoProcSlice("kern.proc.uid", os.Geteuid()) // without it, the group is still ended
	for queue := []int{child.Pid}; len(queue) > 0; queue = queue[1:] {
		for i := range processes {
			p := &processes[i]
			if int(p.Eproc.Ppid) != queue[0] {
				continue
			}
			queue = append(queue, int(p.Proc.P_pid))
			if int(p.Eproc.Pgid) == child.Pid {
				continue
			}
			if stray, err := os.FindProcess(int(p.Proc.P_pid)); err == nil {
				strays = append(strays, stray)
			}
		}
	}
	return strays
}

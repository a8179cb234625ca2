package child

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"unsafe"

	"golang.org/x/sys/windows"
)

// A group is a job object, which the child's descendants cannot leave. If the host dies, the system closes it and ends them.
type group struct{ job windows.Handle }

var resumeProcess = windows.NewLazySystemDLL("ntdll.dll").NewProc("NtResumeProcess")

// start holds the child suspended until it is in the job. Its own console group keeps the host's Ctrl-C from it.
func start(cmd *exec.Cmd) (g group, err error) {
	if g.job, err = windows.CreateJobObject(nil, nil); err != nil {
		return g, fmt.Errorf("make a job object: %w", err)
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{CreationFlags: windows.CREATE_SUSPENDED | windows.CREATE_NEW_PROCESS_GROUP}
	if err := cmd.Start(); err != nil {
		g.release()
		return g, err
	}
	if err := g.admit(cmd.Process.Pid); err != nil {
		_, _ = cmd.Process.Kill(), cmd.Wait()
		g.release()
		return g, fmt.Errorf("put the server in a job object: %w", err)
	}
	return g, nil
}

func (g group) admit(pid int) error {
	var limits windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	limits.BasicLimitInformation.LimitFlags = windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
	if _, err := windows.SetInformationJobObject(g.job, windows.JobObjectExtendedLimitInformation,
		uintptr(unsafe.Pointer(&limits)), uint32(unsafe.Sizeof(limits))); err != nil {
		return err
	}
	process, err := windows.OpenProcess(windows.PROCESS_SET_QUOTA|windows.PROCESS_TERMINATE|windows.PROCESS_SUSPEND_RESUME, false, uint32(pid))
	if err != nil {
		return err
	}
	if err = windows.AssignProcessToJobObject(g.job, process); err == nil {
		if status, _, _ := resumeProcess.Call(uintptr(process)); status != 0 {
			err = windows.NTStatus(status)
		}
	}
	return errors.Join(err, windows.CloseHandle(process))
}

// terminate has no gentler way than kill.
func (g group) terminate() { g.kill() }

// kill gives the exit code that a shell reports for SIGKILL. It fails only on a closed handle.
func (g group) kill() { _ = windows.TerminateJobObject(g.job, 137) }

func (g group) release() { _ = windows.CloseHandle(g.job) }

func findStrays(*os.Process, <-chan struct{}) []*os.Process { return nil }

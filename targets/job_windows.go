package targets

import (
	"errors"
	"fmt"
	"os/exec"
	"sync"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/windows"
)

// A job holds a process and all its descendants, and ends them when its handle closes, as it does when we die.
type job struct {
	handle windows.Handle
	// leader is held open so that Windows gives its id to nobody else.
	leader windows.Handle
}

// jobTable has the jobs of this process, by their leaders' ids.
type jobTable struct {
	mu       sync.Mutex
	byLeader map[int]job
	// retired has the latest leaders whose jobs are over, since somebody may still hold such an id and signal it.
	retired []windows.Handle
}

const mostRetired = 1024

var jobs = jobTable{byLeader: map[int]job{}}

// startJob starts the command suspended, so that no child of it is born outside the job.
func startJob(cmd *exec.Cmd, limits uint32) (j job, err error) {
	if j.handle, err = windows.CreateJobObject(nil, nil); err != nil {
		return j, fmt.Errorf("make a job object: %w", err)
	}
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = new(syscall.SysProcAttr)
	}
	cmd.SysProcAttr.CreationFlags |= windows.CREATE_SUSPENDED
	if err = j.limit(windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE | limits); err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return j, errors.Join(err, windows.CloseHandle(j.handle))
	}
	if err = j.admit(cmd.Process.Pid); err != nil {
		_, _ = cmd.Process.Kill(), cmd.Wait()
		_, _ = windows.CloseHandle(j.handle), windows.CloseHandle(j.leader)
		return j, fmt.Errorf("put it in a job object: %w", err)
	}
	jobs.mu.Lock()
	defer jobs.mu.Unlock()
	jobs.byLeader[cmd.Process.Pid] = j
	return j, nil
}

func (j *job) admit(pid int) (err error) {
	if j.leader, err = windows.OpenProcess(windows.PROCESS_SET_QUOTA|windows.PROCESS_TERMINATE, false, uint32(pid)); err != nil {
		return err
	}
	if err := windows.AssignProcessToJobObject(j.handle, j.leader); err != nil {
		return err
	}
	return handle(pid).Resume()
}

func (j *job) limit(flags uint32) error {
	var info windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	info.BasicLimitInformation.LimitFlags = flags
	_, err := windows.SetInformationJobObject(j.handle, windows.JobObjectExtendedLimitInformation, uintptr(unsafe.Pointer(&info)), uint32(unsafe.Sizeof(info)))
	return err
}

// pidList is JOBOBJECT_BASIC_PROCESS_ID_LIST. Processes beyond its room are found by ancestry.
type pidList struct {
	assigned, listed uint32
	pids             [4096]uintptr
}

// accounting is JOBOBJECT_BASIC_ACCOUNTING_INFORMATION, whose times are in 100 ns.
type accounting struct {
	user, kernel int64
	_            [2]int64
	_            [4]uint32
}

// The answers are written to these, under jobs.mu. They are not on a stack, which could move under the call.
var (
	listed    pidList
	accounted accounting
)

// members needs jobs.mu.
func (j *job) members() (pids []int) {
	listed.listed = 0
	// With too little room it fails, and still lists what fits.
	_ = windows.QueryInformationJobObject(j.handle, windows.JobObjectBasicProcessIdList, uintptr(unsafe.Pointer(&listed)), uint32(unsafe.Sizeof(listed)), nil)
	for _, pid := range listed.pids[:listed.listed] {
		pids = append(pids, int(pid))
	}
	return pids
}

// groups maps each process in a job to that job's leader.
func (t *jobTable) groups() map[int]int {
	t.mu.Lock()
	defer t.mu.Unlock()
	groups := map[int]int{}
	for leader, j := range t.byLeader {
		for _, pid := range j.members() {
			groups[pid] = leader
		}
	}
	return groups
}

func startGroup(cmd *exec.Cmd) error {
	_, err := startJob(cmd, 0)
	return err
}

func startTied(cmd *exec.Cmd, _ uint64) (letGo func(), err error) {
	j, err := startJob(cmd, windows.JOB_OBJECT_LIMIT_BREAKAWAY_OK)
	return func() {
		_ = j.limit(windows.JOB_OBJECT_LIMIT_BREAKAWAY_OK) // the handle is ours, so it cannot be refused
		endGroup(cmd.Process.Pid)
	}, err
}

func groupExists(group int) bool {
	jobs.mu.Lock()
	defer jobs.mu.Unlock()
	j, known := jobs.byLeader[group]
	return known && len(j.members()) > 0
}

func endGroup(group int) {
	jobs.mu.Lock()
	defer jobs.mu.Unlock()
	j, known := jobs.byLeader[group]
	if !known {
		return
	}
	delete(jobs.byLeader, group)
	_ = windows.CloseHandle(j.handle)
	jobs.retired = append(jobs.retired, j.leader)
	if len(jobs.retired) > mostRetired {
		_ = windows.CloseHandle(jobs.retired[0])
		jobs.retired = jobs.retired[1:]
	}
}

// reapedCPU is, for a job's leader, the CPU of the job's processes that have ended.
func reapedCPU(pid int) time.Duration {
	jobs.mu.Lock()
	defer jobs.mu.Unlock()
	j, leads := jobs.byLeader[pid]
	if !leads || windows.QueryInformationJobObject(j.handle, windows.JobObjectBasicAccountingInformation,
		uintptr(unsafe.Pointer(&accounted)), uint32(unsafe.Sizeof(accounted)), nil) != nil {
		return 0
	}
	ended := time.Duration(accounted.user+accounted.kernel) * 100
	for _, member := range j.members() {
		living, _ := CPUTime(member)
		ended -= living
	}
	return max(ended, 0)
}

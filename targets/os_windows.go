package targets

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/windows"
)

// CountsDescriptors is true where a count of descriptors is exact enough to be compared
// with an earlier one. A count of handles is not: each thread and each timer adds to it.
const CountsDescriptors = false

const (
	// killedCode is what a shell reports for SIGKILL, and unlike any error that a program chooses.
	killedCode = 137
	killedExit = "exit status 137"
	// filesEnv has the handles of a Command's ExtraFiles.
	filesEnv = "MCPQUAKE_FILES"
)

var noSIGTERM = errors.New("there is no SIGTERM on Windows")

// ownGroup keeps the command line that a shell's command has there.
func ownGroup(cmd *exec.Cmd) {
	cmd.SysProcAttr = cmp.Or(cmd.SysProcAttr, new(syscall.SysProcAttr))
	cmd.SysProcAttr.CreationFlags |= windows.CREATE_NEW_PROCESS_GROUP
}

func ownSession() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{CreationFlags: windows.CREATE_NEW_PROCESS_GROUP | windows.DETACHED_PROCESS}
}

func send(pid int, kind signalKind) error {
	if kind == sigTerm {
		return noSIGTERM
	}
	process, err := windows.OpenProcess(windows.PROCESS_TERMINATE|windows.SYNCHRONIZE, false, uint32(pid))
	if err != nil {
		return err
	}
	defer windows.CloseHandle(process) //nolint:errcheck // it is open
	switch kind {
	case sigStop:
		err = handle(pid).Suspend()
	case sigCont:
		err = handle(pid).Resume()
	default:
		err = windows.TerminateProcess(process, killedCode)
	}
	if err != nil {
		// A process that has begun to end refuses all three.
		_, _ = windows.WaitForSingleObject(process, uint32(signalPatience.Milliseconds()))
	}
	return err
}

func listProcesses() (processes []*windows.SYSTEM_PROCESS_INFORMATION, err error) {
	// The elements are 8 bytes wide for the records' alignment.
	buffer := make([]uint64, 32<<10)
	for {
		err := windows.NtQuerySystemInformation(windows.SystemProcessInformation, unsafe.Pointer(&buffer[0]), uint32(8*len(buffer)), nil)
		if err == nil {
			break
		}
		if !errors.Is(err, windows.STATUS_INFO_LENGTH_MISMATCH) {
			return nil, fmt.Errorf("read the process table: %w", err)
		}
		buffer = make([]uint64, 2*len(buffer))
	}
	for p := (*windows.SYSTEM_PROCESS_INFORMATION)(unsafe.Pointer(&buffer[0])); ; {
		// A console's host is the system's, and ends with its last client.
		if p.UniqueProcessID != 0 && !strings.EqualFold(p.ImageName.String(), "conhost.exe") {
			processes = append(processes, p)
		}
		if p.NextEntryOffset == 0 {
			return processes, nil
		}
		p = (*windows.SYSTEM_PROCESS_INFORMATION)(unsafe.Add(unsafe.Pointer(p), p.NextEntryOffset))
	}
}

// snapshot believes a parent's id only if that process is the older, since Windows soon reuses ids.
func snapshot() (table, error) {
	processes, err := listProcesses()
	if err != nil {
		return table{}, err
	}
	born := map[uintptr]int64{}
	for _, p := range processes {
		born[p.UniqueProcessID] = p.CreateTime
	}
	groups := jobs.groups()
	t := newTable(func(pid int) int { return groups[pid] })
	for _, p := range processes {
		parent := p.InheritedFromUniqueProcessID
		if at, lives := born[parent]; !lives || at > p.CreateTime {
			parent = 0
		}
		t.add(int(p.UniqueProcessID), int(parent))
	}
	return t, nil
}

// stateOf takes a living process for halted: Suspend returns when it is, and nothing else asks.
func stateOf(pid int) state {
	process, err := windows.OpenProcess(windows.SYNCHRONIZE, false, uint32(pid))
	if errors.Is(err, windows.ERROR_ACCESS_DENIED) {
		return halted
	}
	if err != nil {
		return gone
	}
	defer windows.CloseHandle(process) //nolint:errcheck // it is open
	if event, _ := windows.WaitForSingleObject(process, 0); event == windows.WAIT_OBJECT_0 {
		return gone
	}
	return halted
}

var wineVersion = windows.NewLazySystemDLL("ntdll.dll").NewProc("wine_get_version")

// CPUTime is the CPU that all threads of pid have used.
func CPUTime(pid int) (time.Duration, error) {
	// Asked about any process, Wine gives the asker's own time. Only its table has each one's.
	if wineVersion.Find() == nil {
		processes, err := listProcesses()
		for _, p := range processes {
			if int(p.UniqueProcessID) == pid {
				return time.Duration(p.UserTime+p.KernelTime) * 100, nil
			}
		}
		return 0, cmp.Or(err, os.ErrProcessDone)
	}
	times, err := handle(pid).Times()
	if err != nil {
		return 0, err
	}
	return time.Duration((times.User + times.System) * float64(time.Second)), nil
}

func memory(pid int) (int64, error) {
	info, err := handle(pid).MemoryInfo()
	if err != nil {
		return 0, err
	}
	return int64(info.RSS), nil
}

func reap(int) {}

// environOf looks only at our own children, such as a pool's servers. Jobs and ancestry
// tell the rest, and reading strangers' memory alarms security software.
func environOf(t table, pid int) (env []string) {
	if slices.Contains(t.children[ownPID], pid) {
		env, _ = handle(pid).Environ() // one that has ended is nobody's
	}
	return env
}

// handDown relies on os.Pipe, whose handles can be inherited.
func handDown(cmd *exec.Cmd, files []*os.File) {
	var numbers []string
	for _, file := range files {
		cmd.SysProcAttr.AdditionalInheritedHandles = append(cmd.SysProcAttr.AdditionalInheritedHandles, syscall.Handle(file.Fd()))
		numbers = append(numbers, strconv.Itoa(int(file.Fd())))
	}
	if numbers != nil {
		cmd.Env = append(cmd.Env, filesEnv+"="+strings.Join(numbers, " "))
	}
}

// ExtraFile is, in a started process, that one of its Command's ExtraFiles. Closing it interrupts a read.
func ExtraFile(i int) *os.File {
	numbers := strings.Fields(os.Getenv(filesEnv))
	if i >= len(numbers) {
		return nil
	}
	number, _ := strconv.Atoi(numbers[i])
	return os.NewFile(uintptr(number), "inherited")
}

// Become runs a program in place of this one, as far as Windows can: it gets our streams, ends
// if we are killed, and gives us its exit code. It returns only on failure.
func Become(argv, env []string) error {
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Env, cmd.Stdin, cmd.Stdout, cmd.Stderr = env, os.Stdin, os.Stdout, os.Stderr
	// Its own children stay out of the job, since a kill of the program itself would not end them.
	if _, err := startJob(cmd, windows.JOB_OBJECT_LIMIT_SILENT_BREAKAWAY_OK); err != nil {
		return err
	}
	_, _ = os.Stdin.Close(), os.Stdout.Close()
	_ = cmd.Wait() // the state says more
	os.Exit(cmd.ProcessState.ExitCode())
	return nil
}

// standsIn reports whether pid is a copy of us that waits in Become.
func standsIn(pid int) bool {
	words, _ := handle(pid).CmdlineSlice()
	return len(words) > 1 && words[1] == ShimRole
}

// OpenFilesLimit is how many descriptors this process may have. Windows has no such limit.
func OpenFilesLimit() uint64 { return math.MaxUint64 }

func shareOpenFilesLimit() {}

// listenBacklog is what desktop Windows makes of SOMAXCONN, which Go asks for. It refuses a connection beyond that.
func listenBacklog() int { return 200 }

// RemoveFolder removes a temporary folder. It waits, since a file stays while a process that is ending or a virus scanner holds it.
// It removes each by name: os.RemoveAll asks for a kind of deletion that Wine lacks.
func RemoveFolder(dir string) (err error) {
	await([]int{0}, 3*time.Second, func(int) bool {
		var paths []string
		_ = filepath.WalkDir(dir, func(path string, _ fs.DirEntry, unread error) error {
			if unread == nil {
				paths = append(paths, path)
			}
			return nil
		})
		err = nil
		for _, path := range slices.Backward(paths) {
			err = cmp.Or(err, os.Remove(path))
		}
		return err == nil
	})
	return err
}

package targets

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
)

const (
	watchdogArg   = "__watchdog"
	watchdogReady = "watching\n"
)

var errNoWatchdog = errors.New("this program does not answer " + watchdogArg + " by calling targets.WatchdogMain")

// A watchdog is a process that outlives its Keeper's just long enough to clean
// up. Its stdin is the lifeline: first the family's id and the folder, then a
// line for each process group (negative to forget it), and EOF when we die.
type watchdog struct {
	cmd      *exec.Cmd
	lifeline io.WriteCloser
}

func startWatchdog(id uint64, dir string) (*watchdog, error) {
	if len(os.Args) > 1 && os.Args[1] == watchdogArg {
		return nil, errNoWatchdog // or each would start another, without end
	}
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	w := &watchdog{cmd: exec.Command(self, watchdogArg)}
	w.cmd.SysProcAttr = ownSession()
	if w.lifeline, err = w.cmd.StdinPipe(); err != nil {
		return nil, err
	}
	stdout, err := w.cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := w.cmd.Start(); err != nil {
		return nil, err
	}
	fmt.Fprintf(w.lifeline, "%d %q\n", id, dir)
	if line, _ := bufio.NewReader(stdout).ReadString('\n'); line != watchdogReady {
		w.dismiss()
		return nil, errNoWatchdog
	}
	return w, nil
}

func (w *watchdog) tell(group int) { fmt.Fprintln(w.lifeline, group) }

func (w *watchdog) dismiss() {
	_ = w.cmd.Process.Kill()
	_ = w.cmd.Wait() // reports that kill
}

// WatchdogMain is the main function of the process that NewKeeper starts. It
// returns when the Keeper's process has died and all that it started is gone.
func WatchdogMain() {
	signal.Ignore(os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
	lifeline := bufio.NewReader(os.Stdin)
	var id uint64
	var dir string
	if _, err := fmt.Fscanf(lifeline, "%d %q\n", &id, &dir); err != nil || id == 0 {
		return
	}
	fmt.Print(watchdogReady)

	f := newFamily(id)
	for {
		var group int
		if _, err := fmt.Fscanln(lifeline, &group); err != nil {
			break
		}
		if group > 0 {
			f.groups[group] = 0
		} else {
			delete(f.groups, -group)
		}
	}
	// Nobody is left to hear of a failure.
	_, _, _ = killAll(f.everyone)
	_ = os.RemoveAll(dir)
}

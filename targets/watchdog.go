package targets

import (
	"bufio"
	"encoding/json"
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
// up. Its stdin is the lifeline: orders, and EOF when we die.
type watchdog struct {
	cmd      *exec.Cmd
	lifeline io.WriteCloser
}

// An order tells the watchdog one thing. The first has the Keeper's own family, and Dir.
type order struct {
	Watch, Spare uint64 // a family's id
	Group, Empty int    // a process group of the Keeper's
	Engine       *engine
	Dir          string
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
	w.tell(order{Watch: id, Dir: dir})
	if line, _ := bufio.NewReader(stdout).ReadString('\n'); line != watchdogReady {
		w.dismiss()
		return nil, errNoWatchdog
	}
	return w, nil
}

// tell is safe for several goroutines, since an order is one write. A watchdog that somebody killed hears nothing.
func (w *watchdog) tell(o order) { _ = json.NewEncoder(w.lifeline).Encode(o) }

func (w *watchdog) dismiss() {
	_ = w.cmd.Process.Kill()
	_ = w.cmd.Wait() // reports that kill
}

// WatchdogMain is the main function of the process that NewKeeper starts. It
// returns when the Keeper's process has died and all that it started is gone.
func WatchdogMain() {
	signal.Ignore(os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
	lifeline := json.NewDecoder(os.Stdin)
	var first order
	if err := lifeline.Decode(&first); err != nil || first.Watch == 0 {
		return
	}
	fmt.Print(watchdogReady)

	own := newFamily(first.Watch)
	families := map[uint64]family{own.id: own}
	var engines []*engine
	for o := (order{}); lifeline.Decode(&o) == nil; o = (order{}) {
		switch {
		case o.Group != 0:
			own.groups[o.Group] = 0
		case o.Empty != 0:
			delete(own.groups, o.Empty)
		case o.Watch != 0:
			families[o.Watch] = newFamily(o.Watch)
		case o.Engine != nil:
			engines = append(engines, o.Engine)
		case o.Spare != 0:
			delete(families, o.Spare)
		}
	}
	// Nobody is left to hear of a failure.
	for _, f := range families {
		_, _, _ = killAll(f.everyone)
	}
	for _, e := range engines {
		_ = e.close()
	}
	_ = RemoveFolder(first.Dir)
}

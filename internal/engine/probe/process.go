package probe

import (
	"cmp"
	"net/http"
	"runtime"
	"time"

	"github.com/mcpquake/mcpquake/internal/engine/bare"
	"github.com/mcpquake/mcpquake/internal/engine/upstream"
	"github.com/mcpquake/mcpquake/results/journal"
	"github.com/mcpquake/mcpquake/targets"
)

// exitWithin is how long a server gets to exit once it has nothing left to do.
const exitWithin = 5 * time.Second

// listener is the HTTP server's process, if we started it.
func (p *prober) listener() (process *targets.Process) {
	if replicas := p.server.Replicas(); len(replicas) > 0 {
		process, _ = replicas[0].Running()
	}
	return process
}

func (a *attempt) restart() error {
	if a.listener() == nil {
		return errNotOurs
	}
	process := a.server.Process(a.ctx, nil)
	if _, err := process.Kill(a.ctx); err != nil {
		return err
	}
	a.transport.CloseIdleConnections()
	return process.Start(a.ctx)
}

// survived looks whether the server still works after the attempt. If not it records how it ended, and starts it again.
func (a *attempt) survived() bool {
	provocation := a.sent
	var answer bare.Answer
	for range 2 {
		if a.main != nil {
			a.revision = a.main.Revision
			answer = a.do(a.main, a.light())
		} else if a.main, answer, _ = a.open(0); a.server.Stdio() {
			return true
		}
		if !dead(answer) {
			// The server is within its rights to have ended the session.
			if answer.Outcome == journal.Rejected {
				a.release(a.main)
				a.main = nil
			}
			return true
		}
		if answer.Outcome == journal.TimedOut {
			break
		}
	}
	process, ended := a.listener(), false
	if a.main != nil {
		process = cmp.Or(a.main.process, process)
	}
	if process != nil {
		_, ended = watch(a.ctx, time.Second, process.Done())
	}
	if ended && a.server.Stdio() {
		a.Set.KeepStderr(a.server.Name(), upstream.ExitOf(process, false))
	}
	if ended {
		a.Record(journal.Event{Kind: journal.ServerExited, PID: process.PID(), Text: process.Exit() + "\n" + process.Stderr(),
			Probe: &journal.Probe{For: staysUp, Sent: provocation}})
	} else {
		a.Record(a.event(answers, journal.Aftermath, provocation+"; then "+a.light().Method, answer))
	}
	a.release(a.main)
	a.main = nil
	_ = a.restart() // if that fails, so will the next probe, and say why
	return false
}

func dead(answer bare.Answer) bool {
	return answer.Outcome == journal.Broken || answer.Outcome == journal.TimedOut || answer.Outcome == journal.Lost ||
		answer.Status == http.StatusInternalServerError
}

// loseSession restarts the server under a session, and goes on using its id.
func loseSession(a *attempt) error {
	c, err := a.identified()
	if err == nil {
		err = a.restart()
	}
	if err != nil {
		return err
	}
	a.note(journal.Trial, a.light().Method+" with a session id from before a restart", a.do(c, a.light()))
	return nil
}

// askToExit ends the server as a host or an orchestrator would, and leaves it ended.
func askToExit(a *attempt) error {
	defer func() { a.sent = "" }()
	switch {
	case a.server.Stdio():
		a.untried(cannot{why: "this is about HTTP"}, drains)
		return closeStdin(a)
	case a.listener() == nil:
		return errNotOurs
	case runtime.GOOS == "windows":
		return cannot{why: "Windows has no SIGTERM"}
	}
	c, _, err := a.another(0)
	if err != nil {
		if c, err = a.session(); err != nil {
			return err
		}
	}
	sent := "SIGTERM"
	if a.hold(c, nil) || !c.Streamable() {
		sent += ", with a GET stream open"
	}
	var running <-chan bare.Answer
	request := a.call()
	if err := a.slow(); err != nil {
		a.untried(err, drains)
	} else {
		// The answer to a later request shows that the server has the call.
		running, _ = a.start(c, request.Request)
		a.do(c, a.light())
		if _, over := watch(a.ctx, a.work/5, running); over {
			running = nil
			a.untried(cannot{why: "the call was over before the signal could be sent"}, drains)
		}
	}
	began, exit := time.Now(), bare.Answer{Outcome: journal.OK}
	forced, err := targets.Terminate(a.listener().PID(), 2*a.Usual+exitWithin)
	if err != nil {
		return err
	}
	if exit.Took = time.Since(began); forced {
		exit.Outcome = journal.TimedOut
	}
	a.note(journal.Trial, sent, exit)
	if running != nil {
		a.Record(a.event(drains, journal.Trial, request.shown+"; then SIGTERM", <-running))
	}
	return nil
}

func closeStdin(a *attempt) error {
	c, err := a.session()
	if err != nil {
		return err
	}
	began, exit := time.Now(), bare.Answer{Outcome: journal.OK}
	if err := c.stdin.Close(); err != nil {
		return err
	}
	if _, ended := watch(a.ctx, exitWithin, c.process.Done()); !ended {
		exit.Outcome = journal.TimedOut
	}
	exit.Took = time.Since(began)
	a.note(journal.Trial, "the end of stdin", exit)
	return nil
}

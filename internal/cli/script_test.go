package cli

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/spf13/cobra"

	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/internal/engine/run"
	"github.com/mcpquake/mcpquake/results"
)

func TestMain(m *testing.M) {
	run.Reexec()
	testscript.Main(m, map[string]func(){
		"mcpquake": func() { os.Exit(Main()) },
		"stand-in": func() {
			verb := &cobra.Command{Use: "run"}
			Drive(verb, endAsTold)
			os.Exit(Program(&cobra.Command{Use: "stand-in"}, verb))
		},
	})
}

// endAsTold is the executor of a second program. It sends no load, and ends in
// the way that --tool names.
func endAsTold(ctx context.Context, sc *scenario.Scenario, _ run.Options) (*results.Result, error) {
	result := &results.Result{Format: results.Format, Verb: sc.Verb, Seed: sc.Seed, Repeat: sc.Repeat, Arms: []results.Arm{{
		Name: scenario.Pooled, Calls: results.Calls{Scheduled: 1, OK: 1},
		Checks: []results.Check{{Name: "recovers", Verdict: results.Pass}},
	}}}
	var err error
	switch how := sc.Mix[0].Tool; how {
	case "fail", "inconclusive":
		result.Arms[0].Checks[0].Verdict = results.Verdict(how)
	case "error":
		return nil, errors.New("the server said \x1b[31mno")
	case "late-error":
		err = errors.New("the disk is full")
	case "until-interrupted", "stuck":
		err = os.WriteFile("started", nil, 0o644)
		<-ctx.Done()
		if how == "stuck" {
			time.Sleep(time.Hour)
		}
	}
	result.Decide()
	return result, err
}

func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir:                 "testdata/script",
		RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			// The race detector otherwise waits a second at each exit.
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"exits": exits, "signal": signalled, "closed-stdout": closedStdout},
	})
}

func wantCode(ts *testscript.TestScript, want string, err error) {
	code := 0
	if failure, ok := errors.AsType[*exec.ExitError](err); ok {
		code = failure.ExitCode()
	} else {
		ts.Check(err)
	}
	if strconv.Itoa(code) != want {
		ts.Fatalf("exit code %d, want %s", code, want)
	}
}

// exits CODE PROGRAM ARGS... is exec with an exact exit code.
func exits(ts *testscript.TestScript, _ bool, args []string) {
	wantCode(ts, args[0], ts.Exec(args[1], args[2:]...))
}

// closed-stdout CODE PROGRAM ARGS... is exits, with stdout a pipe that nobody reads.
func closedStdout(ts *testscript.TestScript, _ bool, args []string) {
	r, w, err := os.Pipe()
	ts.Check(err)
	r.Close()
	defer w.Close()
	cmd := exec.Command(args[1], args[2:]...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = ts.MkAbs("."), w, w
	wantCode(ts, args[0], cmd.Run())
}

// signal FILE interrupts|terminates|insists PROGRAM ARGS... signals the program
// once it has made the file, and expects exit 130.
func signalled(ts *testscript.TestScript, _ bool, args []string) {
	cmd := exec.Command(args[2], args[3:]...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = ts.MkAbs("."), ts.Stdout(), ts.Stderr()
	ts.Check(cmd.Start())
	defer func() { _ = cmd.Process.Kill() }() // It has ended already, unless the test failed.
	ended := make(chan error, 1)
	go func() { ended <- cmd.Wait() }()
	signal := map[string]os.Signal{"interrupts": os.Interrupt, "terminates": syscall.SIGTERM, "insists": os.Interrupt}[args[1]]
	tick, deadline := time.NewTicker(20*time.Millisecond), time.After(2*time.Minute)
	defer tick.Stop()
	for sent := false; ; {
		select {
		case err := <-ended:
			wantCode(ts, "130", err)
			return
		case <-deadline:
			ts.Fatalf("the program did not end")
		case <-tick.C:
			if _, err := os.Stat(ts.MkAbs(args[0])); err == nil && (!sent || args[1] == "insists") {
				sent = cmd.Process.Signal(signal) == nil
			}
		}
	}
}

func TestEveryHelpOpensWithExamplesAndFits(t *testing.T) {
	root := newRoot()
	for _, verb := range verbs {
		root.AddCommand(verb())
	}
	for _, cmd := range append(root.Commands(), root) {
		var out strings.Builder
		cmd.SetOut(&out)
		help(cmd, nil)
		if sections := strings.Split(out.String(), "\n\n"); !strings.HasPrefix(sections[1], "Examples:") {
			t.Errorf("%s: the help does not open with examples", cmd.Name())
		}
		for line := range strings.SplitSeq(out.String(), "\n") {
			if utf8.RuneCountInString(line) > columns {
				t.Errorf("%s: too wide: %s", cmd.Name(), line)
			}
		}
	}
}

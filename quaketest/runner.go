package quaketest

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/internal/engine/run"
	"github.com/mcpquake/mcpquake/results"
)

// runnerRole is the first argument of the process that runs the audit. The runner
// adopts and reaps orphans, which must not be done to the children of other tests.
const runnerRole = "__quaketest"

func init() {
	run.Reexec()
	if len(os.Args) > 1 && os.Args[1] == runnerRole {
		if err := runJob(); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		os.Exit(0)
	}
	prepareToDrive()
}

// job is what the runner reads from its stdin.
type job struct {
	Scenario          *scenario.Scenario
	Driver, DriverEnv []string
}

// audit may return a result beside an error.
func audit(t *testing.T, turn turn, flags []string) (*results.Result, error) {
	sc, err := scenarioOf(flags)
	if err != nil {
		return nil, err
	}
	if sc.Out, err = os.MkdirTemp(t.ArtifactDir(), "quaketest"); err != nil {
		return nil, err
	}
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	wanted, _ := json.Marshal(turn)
	// The driver runs no cleanups, so its temporary files go where ours are removed.
	order, err := json.Marshal(job{sc, append([]string{self}, argsToRepeat(t)...), []string{turnEnv + "=" + string(wanted), "TMPDIR=" + t.TempDir()}})
	if err != nil {
		return nil, err
	}
	runner := exec.Command(self, runnerRole)
	// The pipe stays open, so that its end tells the runner that the test has died.
	input, err := runner.StdinPipe()
	if err != nil {
		return nil, err
	}
	var complaint bytes.Buffer
	runner.Stderr = &complaint
	if err := runner.Start(); err != nil {
		return nil, err
	}
	_, _ = input.Write(order) // Wait reports a runner that did not read it
	runErr := runner.Wait()
	result, err := results.LoadOne(sc.Out)
	if runErr != nil {
		err = fmt.Errorf("could not run (%w): %s", runErr, bytes.TrimSpace(complaint.Bytes()))
	}
	return result, err
}

// argsToRepeat selects this test alone, and keeps the flags that the test itself may read.
func argsToRepeat(t *testing.T) []string {
	levels := strings.Split(t.Name(), "/")
	for i, name := range levels {
		levels[i] = "^" + regexp.QuoteMeta(name) + "$"
	}
	own := slices.DeleteFunc(slices.Clone(os.Args[1:]), func(arg string) bool { return strings.HasPrefix(arg, "-test.") })
	return append([]string{"-test.run=" + strings.Join(levels, "/"), fmt.Sprint("-test.short=", testing.Short())}, own...)
}

var offered = []string{"fault", "overlap", "seed", "transport", "protocol", "concurrency", "rate", "duration", "calls",
	"timeout", "recover-within", "assert"}

func scenarioOf(flags []string) (*scenario.Scenario, error) {
	all, set := pflag.NewFlagSet("", pflag.ContinueOnError), pflag.NewFlagSet("", pflag.ContinueOnError)
	bound := scenario.Bind(all, "run")
	for _, name := range offered {
		set.AddFlag(all.Lookup(name))
	}
	set.SetOutput(io.Discard)
	if err := set.Parse(flags); err != nil {
		return nil, fmt.Errorf("%w; the flags are --%s", err, strings.Join(offered, ", --"))
	}
	if set.NArg() > 0 {
		return nil, fmt.Errorf("%q is not a flag; write each like \"--fault=kill,count=2\"", set.Arg(0))
	}
	err := errors.Join(all.Set("arms", scenario.Chaos), all.Set("users", "1"))
	if !set.Changed("concurrency") && !set.Changed("rate") {
		err = errors.Join(err, all.Set("concurrency", "32"))
	}
	if !set.Changed("fault") {
		for _, kind := range []string{"kill", "restart", "expire-session", "reset", "cancel"} {
			err = errors.Join(err, all.Set("fault", kind))
		}
	}
	if err != nil {
		return nil, err
	}
	sc, err := bound.Scenario(scenario.Line{})
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(sc.Faults, func(f scenario.Fault) bool { return f.Kind == "upgrade" }) {
		return nil, errors.New("the upgrade fault is judged by the list of tools, which a Caller does not give; use restart")
	}
	sc.Verb, sc.Repeat = "audit", ""
	return sc, nil
}

func runJob() error {
	var j job
	if err := json.NewDecoder(os.Stdin).Decode(&j); err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		stop()
	}()
	folder, err := results.Create(j.Scenario.Out)
	if err != nil {
		return err
	}
	result, err := run.Run(ctx, j.Scenario, run.Options{Folder: folder, Driver: j.Driver, DriverEnv: j.DriverEnv})
	if result == nil {
		return err
	}
	return errors.Join(err, folder.Save(result))
}

package fleet

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"time"

	"github.com/spf13/cobra"
	"go.temporal.io/sdk/client"

	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/internal/base/version"
	"github.com/mcpquake/mcpquake/internal/cli"
	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/internal/engine/run"
	"github.com/mcpquake/mcpquake/results"
)

const defaultQueue = "mcpquake"

// Main runs mcpquake-fleet on the process's arguments, and returns its exit code.
func Main() int {
	root := &cobra.Command{
		Use:     "mcpquake-fleet",
		Short:   "Run mcpquake's scenarios on several machines, with Temporal",
		Version: version.String(),
		Example: `# Try it on this machine
mcpquake-fleet run --workers 3 --rate 600 --duration 10s

# On each generator, and then from anywhere
mcpquake-fleet worker --address temporal.internal:7233
mcpquake-fleet run load.yaml --address temporal.internal:7233 --workers 8`,
		Long: "Scenarios, flags, reports and exit codes are those of mcpquake. A rate or a concurrency is that of all workers together.",
	}
	return cli.Program(root,
		submitVerb("run", "Run a scenario on a fleet", "--workers 3 --rate 600 --duration 10s --arms chaos --fault kill"),
		submitVerb("soak", "Watch for leaks and drift, for days, on a fleet", "load.yaml --address temporal.internal:7233 --workers 20 --duration 72h"),
		submitVerb("capacity", "Find the highest rate that holds an SLO, with a fleet", "load.yaml --address temporal.internal:7233 --workers 20 --slo 'p99<100ms'"),
		workerVerb(), attachVerb(), cancelVerb())
}

func submitVerb(name, short, example string) *cobra.Command {
	cmd := &cobra.Command{
		Use: name + " [SCENARIO.yaml] --workers N [flags] [-- COMMAND...]", Short: short, Example: "mcpquake-fleet " + name + " " + example,
		Long: "With no address for Temporal, it starts a development server and the workers on this machine. " +
			"With one, Ctrl-C cancels the run, and any other end of this command leaves it running.",
	}
	var s submission
	flags := cmd.Flags()
	flags.IntVar(&s.Workers, "workers", 0, "share the load among `N` workers")
	flags.StringVar(&s.queue, "task-queue", defaultQueue, "the `NAME` of the queue that they joined")
	flags.StringVar(&s.id, "id", "", "the run's `NAME`, for attach and cancel (default: a new one)")
	flags.DurationVar(&s.Wait, "wait", time.Minute, "the time `D` that idle workers have to join")
	flags.DurationVar(&s.LostAfter, "lost-after", 30*time.Second, "the time `D` that a silent worker has to answer")
	group(flags, "Fleet", "workers", "task-queue", "id", "wait", "lost-after")
	binding := cli.Bind(cmd)
	temporal := bindConnection(flags)
	for _, repeated := range []string{"workers", "task-queue", "address", "namespace"} {
		_ = flags.SetAnnotation(repeated, cli.RepeatAnnotation, []string{})
	}
	if shard := flags.Lookup("shard"); shard != nil {
		shard.Hidden = true
	}
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if s.temporal, err = temporal.options(); err != nil {
			return err
		}
		binding.Remote = !s.local()
		sc, err := binding.Scenario()
		if err != nil {
			return err
		}
		if err := s.prepare(sc); err != nil {
			return cli.Usage(err)
		}
		return cli.Execute(cmd, sc, s.execute)
	}
	return cmd
}

func workerVerb() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "worker [flags]",
		Short: "Join a task queue, and send a shard of each run's load",
		Example: `# For servers that are already running; the token stays on this machine
MCP_TOKEN=... mcpquake-fleet worker --address temporal.internal:7233

# Also start and kill a scenario's server, where the others can reach it
mcpquake-fleet worker --address temporal.internal:7233 \
  --allow-commands --advertise 10.0.0.5`,
		Long: "A worker serves one run at a time. Whoever can start a workflow on its queue can aim its load, and any token in its environment, at any URL.",
		Args: cobra.NoArgs,
	}
	var a agent
	flags := cmd.Flags()
	flags.StringVar(&a.queue, "task-queue", defaultQueue, "the `NAME` of the queue to join")
	flags.BoolVar(&a.allowCommands, "allow-commands", false, "run the commands that a scenario holds")
	flags.StringVar(&a.advertise, "advertise", "", "this machine's `IP` address, on which a server that it starts for the fleet listens")
	flags.StringVar(&a.out, "out", "", "keep each shard's result, journal and interval logs under `DIR`")
	local := flags.Bool("local", false, "started by a run, for its own server, so Temporal's usual settings do not apply")
	flags.Lookup("local").Hidden = true
	temporal := bindConnection(flags)
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if ip, err := netip.ParseAddr(a.advertise); a.advertise != "" && (err != nil || ip.IsUnspecified()) {
			return cli.Usage(errors.New("--advertise takes the one IP address at which other workers reach this machine, such as 10.0.0.5"))
		}
		options := client.Options{HostPort: flags.Lookup("address").Value.String()}
		if !*local {
			if options, err = temporal.options(); err != nil {
				return err
			}
		}
		a.log = slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil))
		if a.client, err = dial(cmd.Context(), options, slog.NewTextHandler(cmd.ErrOrStderr(), &slog.HandlerOptions{Level: slog.LevelWarn})); err != nil {
			return err
		}
		defer a.client.Close()
		return a.serve(cmd.Context())
	}
	return cmd
}

// onRun makes cmd a verb whose operand is a run.
func onRun(cmd *cobra.Command, do func(*watcher) error) {
	temporal := bindConnection(cmd.Flags())
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) != 1 || args[0] == "" {
			return cli.Usage(fmt.Errorf("%s takes the ID that a run printed when it began", cmd.Name()))
		}
		options, err := temporal.options()
		if err != nil {
			return err
		}
		c, err := dial(cmd.Context(), options, slog.DiscardHandler)
		if err != nil {
			return err
		}
		defer c.Close()
		w := &watcher{client: c, id: args[0], job: new(job)}
		if err := readInput(cmd.Context(), c, w.id, runKind, w.job); notFound(err) {
			return cli.Usage(fmt.Errorf("this namespace has no run %s; Temporal keeps a finished one only for its retention period", text.Line(w.id, 100)))
		} else if err != nil {
			return fmt.Errorf("cannot read the run: %w", err)
		}
		return do(w)
	}
}

func attachVerb() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "attach ID [flags]",
		Short:   "Pick a run up again, running or finished, and save its result",
		Example: "mcpquake-fleet attach nightly --address temporal.internal:7233 --out nightly",
		Long:    "Ctrl-C cancels the run. Any other end of this command leaves it running.",
	}
	var output scenario.Scenario
	cmd.Flags().StringVar(&output.Out, "out", "", "save the result in `DIR` (default: a new folder under mcpquake-results)")
	cmd.Flags().BoolVar(&output.JSON, "json", false, "print result.json on stdout, and the rest on stderr")
	onRun(cmd, func(w *watcher) error {
		return cli.Execute(cmd, &output, func(ctx context.Context, _ *scenario.Scenario, opts run.Options) (*results.Result, error) {
			cancels, stop := watchForCtrlC()
			defer stop()
			w.display = opts.Progress
			closeOutputs, err := w.openOutputs(opts)
			if err != nil {
				return nil, err
			}
			defer closeOutputs()
			return w.watch(ctx, cancels)
		})
	})
	return cmd
}

func cancelVerb() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "cancel ID [flags]",
		Short:   "Stop a run, and end every process that its workers started",
		Example: "mcpquake-fleet cancel nightly --address temporal.internal:7233",
		Long:    "It returns once Temporal has taken the request. attach then gives the partial result.",
	}
	onRun(cmd, func(w *watcher) error { return cancelRun(cmd.Context(), w.client, w.id) })
	return cmd
}

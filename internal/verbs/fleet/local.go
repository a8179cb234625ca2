package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"go.temporal.io/sdk/client"

	"github.com/mcpquake/mcpquake/targets"
)

// localFleet is a development server and workers on this machine. They end with this process, however that ends.
type localFleet struct {
	keeper  *targets.Keeper
	server  *targets.Process
	address string
}

// gone is an error once the server has ended, for nothing will start it again.
func (l *localFleet) gone() error {
	if l == nil || l.server.Exit() == "" {
		return nil
	}
	words := l.server.Stderr()
	return fmt.Errorf("the development server of Temporal ended (%s): %s", l.server.Exit(), words[strings.LastIndexByte(words, '\n')+1:])
}

// awaitServer waits for an answer. An open port is not enough: the server may drop a connection while it starts.
func (l *localFleet) awaitServer(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	for {
		c, err := dial(ctx, client.Options{HostPort: l.address}, slog.DiscardHandler)
		if err == nil {
			c.Close()
			return nil
		}
		select {
		case <-l.server.Done():
			return l.gone()
		case <-ctx.Done():
			return err
		case <-time.After(50 * time.Millisecond):
		}
	}
}

func findTemporal() (string, error) {
	program, err := exec.LookPath(cmp.Or(os.Getenv("MCPQUAKE_TEMPORAL"), "temporal"))
	if err != nil {
		return "", fmt.Errorf("with no --address, the run needs Temporal's development server (%w). "+
			"Install the temporal program, as with 'conda install -c conda-forge temporalio-cli' or 'brew install temporal', "+
			"and put it in PATH or name it in MCPQUAKE_TEMPORAL", err)
	}
	return program, nil
}

func devServer(program string, port int) []string {
	return []string{program, "server", "start-dev", "--headless", "--ip", "127.0.0.1", "--port", strconv.Itoa(port), "--log-level", "error"}
}

func startLocal(ctx context.Context, workers int, env, workerFlags []string) (_ *localFleet, err error) {
	program, err := findTemporal()
	if err != nil {
		return nil, err
	}
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	port, err := targets.FreePort()
	if err != nil {
		return nil, err
	}
	keeper, err := targets.NewKeeper()
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, keeper.Close())
		}
	}()
	l := &localFleet{keeper: keeper, address: net.JoinHostPort("127.0.0.1", strconv.Itoa(port))}
	if l.server, err = keeper.Start(targets.Command{Argv: devServer(program, port), Owner: "temporal"}); err != nil {
		return nil, err
	}
	if err := l.awaitServer(ctx); err != nil {
		return nil, err
	}
	// The workers are the user's own processes, so they may do what the user asked. Their temporary folders go with ours.
	argv := append([]string{self, "worker", "--address", l.address, "--local", "--allow-commands"}, workerFlags...)
	for range workers {
		if _, err := keeper.Start(targets.Command{Argv: argv, Env: append(env, "TMPDIR="+keeper.Dir()), Owner: "workers"}); err != nil {
			return nil, err
		}
	}
	return l, nil
}

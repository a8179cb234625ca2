package run

import (
	"errors"
	"fmt"
	"net/rpc"
	"os"
	"time"

	"github.com/mcpquake/mcpquake/internal/engine/driver"
	"github.com/mcpquake/mcpquake/targets"
)

// remote is a driver process, and the connection to it.
type remote struct {
	process *targets.Process
	client  *rpc.Client
}

type pipePair struct{ in, out *os.File }

func (p pipePair) Read(b []byte) (int, error)  { return p.in.Read(b) }
func (p pipePair) Write(b []byte) (int, error) { return p.out.Write(b) }
func (p pipePair) Close() error                { return errors.Join(p.out.Close(), p.in.Close()) }

// crossedPipes returns two pairs, each of which reads what the other writes.
func crossedPipes() (near, far pipePair, err error) {
	if near.in, far.out, err = os.Pipe(); err != nil {
		return near, far, err
	}
	if far.in, near.out, err = os.Pipe(); err != nil {
		_, _ = near.Close(), far.Close()
	}
	return near, far, err
}

func startDriver(keeper *targets.Keeper, command targets.Command, plan driver.Plan) (*remote, error) {
	near, far, err := crossedPipes()
	if err != nil {
		return nil, err
	}
	command.Stdin, command.Stdout = far.in, far.out
	process, err := keeper.Start(command)
	_ = far.Close()
	if err != nil {
		_ = near.Close()
		return nil, fmt.Errorf("cannot start the driver: %w", err)
	}
	r := &remote{process, rpc.NewClient(near)}
	// A program that is no driver would never answer.
	impatient := time.AfterFunc(plan.Startup, func() { _, _ = targets.Kill(process.PID()) })
	defer impatient.Stop()
	if err := r.call("Open", plan, nil); err != nil {
		_ = r.end()
		return nil, err
	}
	return r, nil
}

// call runs a command in the driver. args and reply may be nil.
func (r *remote) call(command string, args, reply any) error {
	if args == nil {
		args = driver.None(false)
	}
	if reply == nil {
		reply = new(driver.None)
	}
	err := r.client.Call("Driver."+command, args, reply)
	if _, answered := errors.AsType[rpc.ServerError](err); err == nil || answered {
		return err
	}
	select {
	case <-r.process.Done():
		return fmt.Errorf("the driver ended (%s)%s", r.process.Exit(), stderrOf(r.process))
	case <-time.After(time.Second):
		return fmt.Errorf("the driver does not speak this build's protocol: %w", err)
	}
}

// end lets the driver exit by itself, so that a race detector or a profile can report.
func (r *remote) end() error {
	_ = r.client.Close()
	select {
	case <-r.process.Done():
	case <-time.After(stopGrace):
		_, _ = targets.Kill(r.process.PID())
		return nil
	}
	if exit := r.process.Exit(); exit != "exit status 0" && exit != "signal: killed" {
		return fmt.Errorf("the driver ended badly (%s)%s", exit, stderrOf(r.process))
	}
	return nil
}

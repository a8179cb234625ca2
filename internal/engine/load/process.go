package load

import (
	"errors"
	"fmt"
	"net/rpc"
	"time"

	"github.com/mcpquake/mcpquake/internal/base/pipes"
	"github.com/mcpquake/mcpquake/internal/base/suspend"
	"github.com/mcpquake/mcpquake/internal/engine/driver"
	"github.com/mcpquake/mcpquake/internal/engine/upstream"
	"github.com/mcpquake/mcpquake/targets"
)

// DriverRole is the first argument that makes this executable a driver.
const DriverRole = "__driver"

// driverProcess is a driver process, and the connection to it.
type driverProcess struct {
	process *targets.Process
	client  *rpc.Client
	// exclude takes it out of Ctrl-Z's reach.
	exclude func()
}

func startDriver(keeper *targets.Keeper, command targets.Command, plan driver.Plan) (*driverProcess, error) {
	near, far, err := pipes.Crossed()
	if err != nil {
		return nil, err
	}
	command.Stdin, command.Stdout = far.In, far.Out
	process, err := keeper.Start(command)
	_ = far.Close()
	if err != nil {
		_ = near.Close()
		return nil, fmt.Errorf("cannot start the driver: %w", err)
	}
	d := &driverProcess{process, rpc.NewClient(near), suspend.Include(process.PID())}
	// A program that is no driver would never answer.
	impatient := time.AfterFunc(plan.Startup, func() { _, _ = targets.Kill(process.PID()) })
	defer impatient.Stop()
	if err := d.call("Open", plan, nil); err != nil {
		_ = d.end()
		return nil, err
	}
	return d, nil
}

// call runs a command in the driver. args and reply may be nil.
func (d *driverProcess) call(command string, args, reply any) error {
	if args == nil {
		args = driver.None(false)
	}
	if reply == nil {
		reply = new(driver.None)
	}
	err := d.client.Call("Driver."+command, args, reply)
	if _, answered := errors.AsType[rpc.ServerError](err); err == nil || answered {
		return err
	}
	select {
	case <-d.process.Done():
		return fmt.Errorf("the driver ended (%s)%s", d.process.Exit(), upstream.StderrOf(d.process))
	case <-time.After(time.Second):
		return fmt.Errorf("the driver does not speak this build's protocol: %w", err)
	}
}

// end lets the driver exit by itself, so that a race detector or a profile can report.
func (d *driverProcess) end() error {
	d.exclude()
	_ = d.client.Close()
	select {
	case <-d.process.Done():
	case <-time.After(upstream.StopGrace):
		_, _ = targets.Kill(d.process.PID())
		return nil
	}
	if exit := d.process.Exit(); exit != "exit status 0" && !d.process.Killed() {
		return fmt.Errorf("the driver ended badly (%s)%s", exit, upstream.StderrOf(d.process))
	}
	return nil
}

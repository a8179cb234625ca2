package results

import "github.com/mcpquake/mcpquake/internal/base/text"

// Causes counts failed calls by whose doing they are. Each call has one, so they add up to Calls.Failed.
type Causes struct {
	Server int64 `json:"server"`
	Client int64 `json:"client"`
	// Fault is one that mcpquake injected.
	Fault int64 `json:"fault"`
	// Machine is the one that mcpquake ran on.
	Machine int64 `json:"machine"`
	// Input is arguments that mcpquake made up, a token that it lacked, or a quota that it used up.
	Input   int64 `json:"input"`
	Unknown int64 `json:"unknown"`
}

// Add takes in more failures.
func (c *Causes) Add(more Causes) {
	*c = Causes{c.Server + more.Server, c.Client + more.Client, c.Fault + more.Fault, c.Machine + more.Machine, c.Input + more.Input, c.Unknown + more.Unknown}
}

// Sum is the number of failed calls.
func (c Causes) Sum() int64 { return c.Server + c.Client + c.Fault + c.Machine + c.Input + c.Unknown }

// Words lists the causes that have any calls, as in "3 by the server, 1 in faults".
func (c Causes) Words() string {
	part := func(n int64, how string) string { return when(n > 0, text.Number(n)+" "+how) }
	return join(", ", part(c.Server, "by the server"), part(c.Client, "in the client"), part(c.Fault, "in faults"),
		part(c.Machine, "by this machine"), part(c.Input, "for mcpquake's input"), part(c.Unknown, "unexplained"))
}

// balance books the failures that have no cause as unknown. A running arm's causes
// may be ahead of its counts, and the excess is then left out.
func (c *Calls) balance() {
	left := c.Failed
	by := &c.FailedBy
	for _, n := range []*int64{&by.Server, &by.Client, &by.Fault, &by.Machine, &by.Input} {
		*n = min(max(*n, 0), left)
		left -= *n
	}
	by.Unknown = left
}

func (r *Result) balance() {
	for i := range r.Arms {
		arm := &r.Arms[i]
		arm.Calls.balance()
		for j := range arm.Operations {
			arm.Operations[j].Calls.balance()
		}
	}
}

// failedInClient is true if calls failed, and only there: as in an arm that cannot keep a journey's state.
func (c Calls) failedInClient() bool { return c.Failed > 0 && c.FailedBy.Client == c.Failed }

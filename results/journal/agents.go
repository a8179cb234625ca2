package journal

// Events that the driver writes about the agents of journeys, once for each upstream that an agent
// calls. Each has Agent and User, as have the events of its calls.
const (
	// AgentBegan precedes an agent's handshake. N is 1 if it is meant to leave with no DELETE.
	AgentBegan Kind = "agent-began"
	// AgentLeft follows the close of its client.
	AgentLeft Kind = "agent-left"
)

// What the Text of a CallStarted can say of a journey's call.
const (
	// Preliminary is a handshake or a list. A gateway may answer it by itself, so its success proves no recovery.
	Preliminary = "(preliminary)"
	// ToBeRefused is a call that the scenario expects an error from.
	ToBeRefused = "(to be refused)"
)

// StepFailed is the N of a CallEnded that ends its journey: the call failed, or its reply is not what the step expects. Text says how.
const StepFailed = 1

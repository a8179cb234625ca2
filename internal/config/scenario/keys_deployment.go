package scenario

import "time"

// deploymentKeys are part of server.
type deploymentKeys struct {
	Replicas   at[replicas]      `yaml:"replicas" value:"N" verbs:"run soak capacity" group:"server" doc:"start this many copies of an HTTP server, behind a balancer"`
	Balance    at[balance]       `yaml:"balance" value:"NAME" verbs:"run soak capacity" group:"server" doc:"how that routes requests: round-robin, session or cookie (default round-robin)"`
	RestartCmd at[word]          `yaml:"restart-cmd" value:"CMD" verbs:"run soak capacity" group:"faults" doc:"restarts a server that mcpquake did not start"`
	DeployCmd  at[word]          `yaml:"deploy-cmd" value:"CMD" verbs:"run soak" group:"faults" doc:"deploys the server, and returns when that is done; the deploy fault runs it"`
	DeployTo   at[command]       `yaml:"deploy-to" value:"CMD" verbs:"run soak" group:"faults" doc:"the new build, as one shell-quoted command: the deploy fault rolls to it"`
	PreStop    at[time.Duration] `yaml:"pre-stop" value:"D" verbs:"run soak" group:"faults" doc:"how long a deploy waits before SIGTERM, as a preStop sleep does; a replica is routed to for the first 1s (default 0s)"`
	MetricsURL at[word]          `yaml:"metrics-url" value:"URL" verbs:"run soak capacity" group:"monitoring" doc:"read the server's memory, CPU and descriptors from its Prometheus page"`
	PID        at[processID]     `yaml:"pid" value:"N" verbs:"run soak capacity" group:"monitoring" doc:"read them from this process and its descendants, which mcpquake did not start"`
}

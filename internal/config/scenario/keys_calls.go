package scenario

import (
	"github.com/mcpquake/mcpquake/internal/base/yamlfile"
)

type callKeys struct {
	Tool       at[word]               `yaml:"tool" value:"NAME" verbs:"loads" group:"calls" doc:"the tool to call (default: one marked read-only)"`
	Args       at[yamlfile.Object]    `yaml:"args" alias:"arguments" value:"JSON" verbs:"loads" group:"calls" doc:"its arguments, or @FILE; {{id}} in a string is unique to each call"`
	Tools      at[[]word]             `yaml:"tools" value:"PATTERN" verbs:"loads init" group:"calls" doc:"tools that may be called besides those marked read-only, or none; writes are raced and killed, so use throwaway data"`
	Budget     at[span]               `yaml:"budget" value:"D" verbs:"audit" group:"calls" default:"90s" to:"Budget" doc:"how long the audit of a server, or of a gateway's front, may take; more goes deeper"`
	Idempotent at[bool]               `yaml:"idempotent" verbs:"loads" group:"calls" doc:"a call that may have run can be sent again"`
	Resources  at[[]word]             `yaml:"resources" alias:"resource" flag:"resource" value:"URI" verbs:"loads" group:"calls" doc:"read this resource"`
	Mix        at[[]at[operation]]    `yaml:"mix" flag:"-" verbs:"loads" doc:"requests, drawn by weight"`
	Journeys   at[[]at[journey]]      `yaml:"journeys" alias:"journey" flag:"-" verbs:"loads" doc:"what agents do, each on a session of its own; rate, concurrency and calls then count agents"`
	Subscribe  at[[]at[subscription]] `yaml:"subscriptions" alias:"subscribe" flag:"subscribe" value:"URI" verbs:"observes" group:"calls" doc:"stay subscribed to this resource"`
	Users      at[users]              `yaml:"users" value:"N" verbs:"loads replay" group:"calls" to:"Users" doc:"how many users call, each with a credential of their own"`
}

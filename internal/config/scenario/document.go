package scenario

import "github.com/mcpquake/mcpquake/internal/base/yamlfile"

type at[T any] = yamlfile.At[T]

// document is what the user said: the scenario file, and then the flags written
// over it. Its fields, by subject in keys_*.go, are the table of flags; see option.
type document struct {
	server
	startKeys

	gatewayKeys

	callKeys

	loadKeys
	poolKeys

	faultKeys

	judgingKeys
	outputKeys

	gateKeys

	soakKeys
	capacityKeys
}

type operation struct {
	request
	Weight   at[weight] `yaml:"weight" doc:"its share of the calls, against the other weights (default 1)"`
	Upstream at[word]   `yaml:"upstream" doc:"the server to call (default: each of them)"`
}

// subscription is also written as the URI alone.
type subscription struct {
	Resource    at[word]        `yaml:"resource" doc:"the URI to subscribe to"`
	Subscribers at[subscribers] `yaml:"subscribers" doc:"subscribers for each user (default 1)"`
	Upstream    at[word]        `yaml:"upstream" doc:"the server to subscribe on (default: each of them)"`
}

func (s *subscription) DecodeNode(n yamlfile.Node) error {
	if n.IsScalar() {
		return n.Decode(&s.Resource)
	}
	type keys subscription
	return n.Decode((*keys)(s))
}

type stage struct {
	Rate        at[rate]     `yaml:"rate"`
	Concurrency at[inFlight] `yaml:"concurrency"`
	Duration    at[span]     `yaml:"duration" doc:"how long the stage lasts"`
}

package scenario

import (
	"testing"
	"time"
)

func TestWhichSoaksChurn(t *testing.T) {
	const ours = " --url 'http://127.0.0.1:{port}/mcp' -- node server.js"
	inFolder(t, "mix.yaml", "tool: echo\n", "gone.yaml", "journeys: [{vanish: 20%, steps: [{list: tools}]}]\n", "stay.yaml", "journeys: [{steps: [{list: tools}]}]\n")
	for line, want := range map[string]Soak{
		"soak" + ours:                            {Churn: 50, ChosenChurn: true},
		"soak --tool echo --duration 8h" + ours:  {Churn: 2, ChosenChurn: true},
		"soak --churn 0" + ours:                  {},
		"soak mix.yaml" + ours:                   {},
		"soak mix.yaml --churn 7" + ours:         {Churn: 7},
		"soak mix.yaml --session-ttl 1s" + ours:  {Churn: 50, SessionTTL: time.Second},
		"soak gone.yaml --session-ttl 1s" + ours: {SessionTTL: time.Second},
		"soak --url http://127.0.0.1:1/mcp":      {},
		"soak -- node server.js":                 {},
		"soak":                                   {},
	} {
		want.FollowUp = 4 * time.Minute
		equal(t, line, typed(t, line).Soak, want)
	}
	refused(t, "soak --churn 5 -- node server.js", "--churn: a stdio server")
	refused(t, "soak --session-ttl 5s -- node server.js", "--session-ttl: only streamable HTTP")
	refused(t, "soak stay.yaml --session-ttl 5s", "nothing here abandons")
	refused(t, "soak --churn 5000", "beyond the limits")
}

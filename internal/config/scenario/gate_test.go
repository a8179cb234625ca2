package scenario

import "testing"

func TestGateFlagsAreHonouredOrRefused(t *testing.T) {
	for line, want := range map[string]string{
		"gate --base-ref main":                          "give the command with --head",
		"gate --base-ref main --base a --head b":        "one or the other",
		"gate --base-ref main --head http://[::1]:1":    "give the command with --head",
		"gate --base-ref main --head a -- b":            "already give the servers",
		"gate --base a --head b --build-cmd make":       "--base-ref",
		"gate --base http://[::1]:1 --head b --profile": "mcpquake starts",
	} {
		refused(t, line, want)
	}
	for _, line := range []string{"gate --base-ref main --head 'node s.js'", "gate --base-ref main -- node s.js"} {
		sc := typed(t, line)
		equal(t, line, [][]string{sc.Upstreams[0].Command, sc.Gate.Head.Command, {sc.Gate.BaseRef}}, [][]string{{"node", "s.js"}, {"node", "s.js"}, {"main"}})
	}
}

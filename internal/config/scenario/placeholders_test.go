package scenario

import (
	"fmt"
	"strings"
	"testing"
)

func TestEachNameInThePlaceholdersIsAServer(t *testing.T) {
	for line, want := range map[string]string{
		"audit -- gw {upstream_url} {upstream_token}":                            "built-in http 0",
		"audit -- gw {upstream_host}:{upstream_port}":                            "built-in http 0",
		"audit -- gw {upstream_url:a}":                                           "a http 1",
		"audit --env B={upstream_cmd:b} -- gw {upstream_url:a} {upstream_url:a}": "a http 1, b stdio 2",
		"audit --transport sse --setup-cmd {upstream_url:a} -- gw":               "a sse 1",
	} {
		sc := typed(t, line)
		var got []string
		for i, u := range sc.Upstreams {
			got = append(got, fmt.Sprint(u.Name, " ", u.Transport, " ", sc.Number(i)))
		}
		equal(t, line, strings.Join(got, ", "), want)
	}
	sc := typed(t, "audit --fault kill,upstream=b -- gw {upstream_url:a} {upstream_url:b} {upstream_token:b}")
	equal(t, "the fault's server", sc.Faults[0].Upstream, 1)
	equal(t, "tokens", [2]bool{sc.Audit.Hands(PartToken, "a"), sc.Audit.Hands(PartToken, "b")}, [2]bool{false, true})
}

func TestPlaceholdersThatCannotWorkAreRefused(t *testing.T) {
	for line, want := range map[string]string{
		"audit -- gw {upstream_url:}":                                                    "no name for a server",
		"audit -- gw {upstream_url:a} {upstream_token}":                                  "add {upstream_url}",
		"audit -- gw {upstream_url:a} {upstream_cmd:a}":                                  "is a stdio server",
		"audit --fault kill,upstream=c -- gw {upstream_url:a}":                           `"c"`,
		"audit --resource quake://ticks -- gw {upstream_url:a} {upstream_url:b}":         "cannot be followed",
		"audit --transport sse --upstream-protocol 2026-07-28-only -- gw {upstream_url}": "no HTTP+SSE",
	} {
		refused(t, line, want)
	}
}

package results

import (
	"strings"
	"testing"
)

func TestFiguresRestOnReplayOnlyIfACallMayHaveMetIt(t *testing.T) {
	for _, c := range []struct {
		verb  string
		tools []string
		want  bool
	}{{"audit", nil, false}, {"audit", []string{"search"}, true}, {"run", nil, true}} {
		r := Result{Verb: c.verb, Backends: []Backend{{Host: "example.com", Tools: c.tools, Forwarded: 1, Replayed: 9}}}
		if said := strings.Join(r.backendRemarks(), " "); strings.Contains(said, "rest on replay") != c.want {
			t.Errorf("%+v: %s", c, said)
		}
	}
}

package hotspot

import (
	"fmt"
	"strings"
	"testing"
)

// stack reads "file:function file:function", where a file under lib/ is a library's.
func stack(samples int64, frames string) Stack {
	s := Stack{Samples: samples}
	for frame := range strings.FieldsSeq(frames) {
		file, name, _ := strings.Cut(frame, ":")
		s.Frames = append(s.Frames, Frame{Function: name, File: file, Library: strings.HasPrefix(file, "lib/")})
	}
	return s
}

func build(file string, callMS float64, parse, rank, encode int64) Profile {
	return Profile{CallMS: callMS, Stacks: []Stack{
		stack(parse, "lib/http:serve "+file+":parse"),
		stack(rank, "lib/http:serve "+file+":rank lib/sha:block"),
		stack(encode, "lib/http:serve lib/json:encode"),
	}}
}

func TestWhatRoseIsNamed(t *testing.T) {
	base := build("old/a.js", 10, 700, 100, 200)
	for name, c := range map[string]struct {
		head Profile
		want string
	}{
		"own code, through a library": {build("new/a.js", 12, 700, 300, 200), "rank new/a.js 1.0 3.0;"},
		"a file with another name":    {build("b.js", 12, 700, 300, 200), "rank b.js 1.0 3.0;"},
		"a library alone":             {build("new/a.js", 13, 700, 100, 500), "encode lib/json 2.0 5.0;"},
		"the largest rise first":      {build("new/a.js", 15, 900, 400, 200), "rank new/a.js 1.0 4.0;parse new/a.js 7.0 9.0;"},
		"more samples of the same":    {build("new/a.js", 10, 2100, 300, 600), ""},
		"sampling noise":              {build("new/a.js", 10, 68, 13, 19), ""},
	} {
		spots, _ := Compare(base, c.head)
		got := ""
		for _, s := range spots {
			got += fmt.Sprintf("%s %s %.1f %.1f;", s.Function, s.File, s.BaseMS, s.HeadMS)
		}
		if got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestTheTreeHasBothBuildsTimes(t *testing.T) {
	_, flames := Compare(build("old/a.js", 10, 700, 100, 200), build("new/a.js", 10, 699, 300, 1))
	got := ""
	for _, f := range flames {
		got += fmt.Sprintf("%d %s %.0f %.0f;", f.Depth, f.Function, f.BaseMS, f.HeadMS)
	}
	if want := "0 serve 10 10;1 parse 7 7;1 rank 1 3;2 block 1 3;"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestANamelessFunctionIsPartOfTheOneAroundIt(t *testing.T) {
	for frames, want := range map[string]string{
		"a.py:serve a.py:rank a.py:<genexpr> lib/json:dumps": "rank",
		"a.js:rank :map a.js:(anonymous)":                    "rank",
		"a.js:main lib/sdk:dispatch a.js:(anonymous)":        "(anonymous)",
		"b.js:dispatch a.js:(anonymous)":                     "(anonymous)",
	} {
		if got := stack(1, frames).charged().Function; got != want {
			t.Errorf("%s is charged to %s", frames, got)
		}
	}
}

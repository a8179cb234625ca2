package shell

import (
	"slices"
	"testing"
)

func TestALineKeepsItsBackslashes(t *testing.T) {
	t.Setenv("PLACE", `C:\My Files`)
	line, err := Split(`MODE="a b" node Z:\dir\server.js %PLACE%\data "x & y" 100%`)
	if err != nil || !slices.Equal(line.Env, []string{"MODE=a b"}) ||
		!slices.Equal(line.Words, []string{"node", `Z:\dir\server.js`, `C:\My Files\data`, "x & y", "100%"}) {
		t.Errorf("%q: %v", line, err)
	}
	if _, err := Split("build && node server.js"); err == nil {
		t.Error("two programs were taken for one")
	}
}

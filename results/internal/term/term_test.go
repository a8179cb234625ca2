package term

import (
	"os/exec"
	"strings"
	"testing"
)

func TestWrappedCommandMeansTheSameToAShell(t *testing.T) {
	command := "printf '[%s]'" + strings.Repeat(` --args '{"a": "b  c"}' "d \" e" f\ g 'it'\''s so'`, 6)
	var p Page
	p.Command("  ", command)
	want, err := exec.Command("sh", "-c", command).Output()
	if err != nil {
		t.Fatal(err)
	}
	if got, _ := exec.Command("sh", "-c", p.String()).Output(); string(got) != string(want) || strings.Count(p.String(), "\n") < 3 {
		t.Fatalf("wrapped as\n%s\nit gives %s, want %s", p.String(), got, want)
	}
}

func TestHangLosesNothing(t *testing.T) {
	body := "short " + strings.Repeat("x", 200) + strings.Repeat(" 宽字", 50)
	var p Page
	p.Hang(Span{Text: body}, Span{Text: "Lead  "})
	if got := strings.Join(strings.Fields(p.String()), ""); got != "Lead"+strings.ReplaceAll(body, " ", "") {
		t.Fatalf("got\n%s", p.String())
	}
}

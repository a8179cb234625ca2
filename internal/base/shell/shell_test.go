package shell

import (
	"encoding/json"
	"os"
	"slices"
	"testing"
)

func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == "__echo" {
		_ = json.NewEncoder(os.Stdout).Encode(os.Args[2:])
		return
	}
	m.Run()
}

func TestTheRealShellGivesBackWhatWasJoined(t *testing.T) {
	words := []string{"plain", "", "two words", `C:\Program Files\`, `{"a":"b & c"}`, `{"id":"{{id}}"}`, "it's", "$HOME", "%PATH%", `a\%PATH% & 5%%`, `5" disk`, "a|b>c", `\"`}
	out, err := Command(t.Context(), Join(append([]string{os.Args[0], "__echo"}, words...)...)+` "$1"`, "7").Output()
	var got []string
	if err != nil || json.Unmarshal(out, &got) != nil || !slices.Equal(got, append(words, "7")) {
		t.Errorf("got %s: %v", out, err)
	}
}

func TestQuotingForCmd(t *testing.T) {
	for word, want := range map[string]string{
		`Z:\dir\server.js`:  `Z:\dir\server.js`,
		`C:\Program Files\`: `"C:\Program Files\\"`,
		`{"a":1}`:           `"{\"a\":1}"`,
		`{"a":"b&c"}`:       `^"{\^"a\^":\^"b^&c\^"}^"`,
		`%PATH%`:            `""%"PATH"%""`,
		`a&b`:               `"a&b"`,
		``:                  `""`,
	} {
		if got := quoteForCmd(word); got != want {
			t.Errorf("%s is written %s, want %s", word, got, want)
		}
	}
	if got := quoteForSh("it's"); got != `'it'\''s'` {
		t.Errorf("for sh: %s", got)
	}
}

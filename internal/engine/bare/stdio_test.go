package bare

import (
	"io"
	"os"
	"slices"
	"testing"
)

func TestAMessageThatTheServersEndCutShortIsNoNoise(t *testing.T) {
	for output, want := range map[string][]string{
		`{"jsonrpc":"2.0","id":1,"result":{"te`: nil,
		"{not JSON\n" + `{"result":{"te`:        {"{not JSON"},
		"Goodbye":                               {"Goodbye"},
	} {
		theirIn, stdin, err := os.Pipe()
		if err != nil {
			t.Fatal(err)
		}
		stdout, theirOut, err := os.Pipe()
		if err != nil {
			t.Fatal(err)
		}
		var noise []string
		s := Stdio(stdin, stdout, Hooks{Noise: func(line string) { noise = append(noise, line) }})
		_, _ = io.WriteString(theirOut, output)
		_, _ = theirOut.Close(), theirIn.Close()
		<-s.shared.ended
		s.Close()
		if !slices.Equal(noise, want) {
			t.Errorf("%q gave the noise %q, want %q", output, noise, want)
		}
	}
}

package play

import "testing"

func TestATraceInABoxIsToldByItsError(t *testing.T) {
	const box = "│ 490 │ # Parse │\n│ ❱ 491 │ body = read() │\n╰───╯"
	for log, want := range map[string]string{
		box + "\nClientDisconnect\n": "ClientDisconnect",
		box + "\n":                   box,
		"│ a table │\n":              "",
	} {
		if got := stackTrace(log); got != want {
			t.Errorf("%q gave %q, want %q", log, got, want)
		}
	}
}

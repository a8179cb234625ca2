package scenario

import (
	"strings"
	"testing"

	"github.com/spf13/pflag"
)

func TestAClientThatCannotSignInIsRefused(t *testing.T) {
	t.Setenv("HUSH", "s")
	const whole = "--url http://127.0.0.1:1/mcp --client-id c --client-secret-env HUSH"
	for line, want := range map[string]string{
		"--url http://127.0.0.1:1/mcp --scope read":  "add --client-id",
		"--url http://127.0.0.1:1/mcp --client-id c": "needs its secret",
		"--client-id c --client-secret-env HUSH":     "add --url",
		whole + "_NOT":                               "HUSH_NOT is not set",
		whole + " --users 2":                         "put {user} in the id",
		whole + " --token-cmd x":                     "one or the other",
		whole + " --header Authorization:x":          "one or the other",
	} {
		set := pflag.NewFlagSet("", pflag.ContinueOnError)
		flags := Bind(set, "run")
		if err := set.Parse(strings.Fields(line)); err != nil {
			t.Fatal(err)
		}
		if _, err := flags.Scenario(Line{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", line, err, want)
		}
	}
}

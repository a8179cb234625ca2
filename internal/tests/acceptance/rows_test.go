//go:build linux

package acceptance

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// signups returns the arguments that run these steps after a signup, for the rows of a table.
func signups(t *testing.T, steps string) []string {
	if _, err := exec.LookPath("node"); err != nil {
		t.Skip("needs Node")
	}
	dir := t.TempDir()
	rows := "email,password,word\n"
	for i := range 50 {
		rows += fmt.Sprintf("user%d@example.test,hush in row %[1]d,hush-word-%[1]d\n", i)
	}
	journeys := "journeys:\n  - data: rows.csv\n    steps:\n      - {tool: signup, args: {email: '{{row.email}}'}, save: {t: access_token}}\n" + steps
	for name, content := range map[string]string{"rows.csv": rows, "s.yaml": journeys} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return append(words("--arms pooled,chaos --fault none --journal full --warmup 0s --concurrency 1 --calls 3"),
		filepath.Join(dir, "s.yaml"), "--", "node", "testdata/accounts.cjs", filepath.Join(dir, "taken"))
}

func TestRowsGoOnFromArmToArm(t *testing.T) {
	t.Parallel()
	i := prepare(t, "run", signups(t, "")...)
	_ = i.Run()
	arms := i.result().Arms
	if len(arms) != 2 || arms[0].Journeys.Completed != 3 || arms[1].Journeys.Completed != 3 {
		t.Errorf("not all six signed up:\n%s", &i.stderr)
	}
}

func TestSecretsOfRowsAndRepliesReachNoFile(t *testing.T) {
	t.Parallel()
	const step = "      - {tool: refuse, args: {a: '{{row.password}}', b: '{{t}}', pin: '{{row.word}}', api_key: hush-literal}}\n"
	i := prepare(t, "run", signups(t, step)...)
	_ = i.Run()
	if leaks := regexp.MustCompile(`.{0,40}hush.{0,10}`).FindAllString(i.saved("*")+i.stderr.String(), -1); leaks != nil {
		t.Errorf("secrets: %q", leaks)
	}
	for _, file := range []string{"result.json", "*.stderr.log", "*.journal.jsonl"} {
		if !strings.Contains(i.saved(file), "cannot use [redacted] or [redacted] or [redacted] or [redacted]") {
			t.Errorf("%s lacks the server's words:\n%s", file, &i.stderr)
		}
	}
}

//go:build linux

package acceptance

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	// A block marked sh that starts mcpquake is run, and must pass. One marked bash is slow, or needs something that only its reader has.
	runnable = regexp.MustCompile("(?s)```sh\n(.*?)```")
	commands = regexp.MustCompile("(?s)```(?:ba)?sh\n(.*?)```")
	ours     = regexp.MustCompile(`(?m)^\s*mcpquake ([a-z]+)(.*?)(?: -- .*| # .*)?$`)
	quoted   = regexp.MustCompile(`'[^']*'|"[^"]*"`)
	flagName = regexp.MustCompile(` --[a-z][a-z0-9-]*`)
	link     = regexp.MustCompile(`\]\(([^)#:]*)(?:#([^)]*))?\)`)
	heading  = regexp.MustCompile(`(?m)^#+ (.*)$`)
	notInID  = regexp.MustCompile(`[^\w -]`)
)

// shortened is mcpquake with a run's load brief and light. A line that ends in "# exits N" sets EXITS.
const shortened = `#!/usr/bin/env bash
words=() brief=()
[[ $1 == run ]] && brief=(--duration 1s --timeout 30s --recover-within 30s)
# Only a closed loop waits until each check has had enough calls.
[[ $1 == run && $* != *--rate* && $* != *--concurrency* ]] && brief+=(--concurrency 4)
while [[ $# -gt 0 && $1 != -- ]]; do words+=("$1"); shift; done
output=$("$SELF" mcpquake "${words[@]}" "${brief[@]}" "$@" 2>&1)
code=$?
[[ $code == "${EXITS:-0}" ]] || { echo "mcpquake ${words[*]} exited $code: $output" >>"$PROBLEMS"; exit 1; }
`

var otherExit = regexp.MustCompile(`(?m)^(\s*)(mcpquake .*) # exits (\d)$`)

func pages(t *testing.T) []string {
	found, err := filepath.Glob("../../../docs/*.md")
	if err != nil || len(found) == 0 {
		t.Fatalf("no docs: %v", err)
	}
	return append(found, "../../../README.md", "../../../CONTRIBUTING.md")
}

func TestTheManualsLinksLeadSomewhere(t *testing.T) {
	for _, page := range pages(t) {
		text, _ := os.ReadFile(page)
		for _, match := range link.FindAllStringSubmatch(string(text), -1) {
			target := filepath.Join(filepath.Dir(page), cmp.Or(match[1], filepath.Base(page)))
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s: %v", page, err)
			}
			there, _ := os.ReadFile(target)
			if match[2] != "" && !slices.ContainsFunc(heading.FindAllStringSubmatch(string(there), -1), func(title []string) bool {
				return strings.ReplaceAll(notInID.ReplaceAllString(strings.ToLower(title[1]), ""), " ", "-") == match[2]
			}) {
				t.Errorf("%s: %s has no heading %s", page, target, match[2])
			}
		}
	}
}

func TestTheManualUsesOnlyFlagsThatExist(t *testing.T) {
	helps := map[string]string{}
	for _, page := range pages(t) {
		text, _ := os.ReadFile(page)
		for _, block := range commands.FindAllStringSubmatch(string(text), -1) {
			for _, line := range ours.FindAllStringSubmatch(quoted.ReplaceAllString(strings.ReplaceAll(block[1], "\\\n", " "), ""), -1) {
				verb := line[1]
				if helps[verb] == "" {
					help, err := exec.Command(self, "mcpquake", verb, "--help").Output()
					if err != nil {
						t.Errorf("%s: mcpquake %s: %v", page, verb, err)
					}
					helps[verb] = string(help)
				}
				for _, name := range flagName.FindAllString(line[2], -1) {
					if !slices.Contains(flagName.FindAllString(helps[verb], -1), name) && name != " --help" {
						t.Errorf("%s: %s has no%s", page, verb, name)
					}
				}
			}
		}
	}
}

func TestTheManualsQuickCommandsPass(t *testing.T) {
	t.Parallel()
	for _, page := range pages(t) {
		text, _ := os.ReadFile(page)
		for n, block := range runnable.FindAllStringSubmatch(string(text), -1) {
			if !ours.MatchString(block[1]) {
				continue
			}
			t.Run(fmt.Sprint(filepath.Base(page), "/", n+1), func(t *testing.T) {
				t.Parallel()
				home := readersFolder(t)
				shell := exec.Command("bash", "-ec", otherExit.ReplaceAllString(block[1], "${1}EXITS=$3 $2"))
				shell.Dir = home
				shell.Env = append(os.Environ(), "SELF="+self, "PROBLEMS="+filepath.Join(home, "problems"), "GORACE=atexit_sleep_ms=0",
					"PATH="+home+":"+os.Getenv("PATH"))
				output, err := shell.CombinedOutput()
				if problems, _ := os.ReadFile(filepath.Join(home, "problems")); err != nil || len(problems) > 0 {
					t.Errorf("%s\n%v\n%s%s", block[1], err, output, problems)
				}
			})
		}
	}
}

// readersFolder has a contract, and the built-in server standing in for the reader's own.
func readersFolder(t *testing.T) string {
	home := t.TempDir()
	page, _ := os.ReadFile("../../../docs/contracts.md")
	_, contract, _ := strings.Cut(string(page), "```yaml\n")
	contract, _, _ = strings.Cut(contract, "```")
	// No made-up arguments can satisfy these two of the stand-in's tools.
	contract += "  - {tool: fail, derive: false}\n  - {tool: create-resource, derive: false}\n"
	for name, content := range map[string]string{
		"mcpquake":      shortened,
		"node":          "#!/bin/sh\n" + `exec "$SELF" mcpquake serve --transport stdio`,
		"contract.yaml": contract,
	} {
		if err := os.WriteFile(filepath.Join(home, name), []byte(content), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	return home
}

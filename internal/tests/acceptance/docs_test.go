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

	"github.com/mcpquake/mcpquake/internal/tests/turns"
)

var (
	// A block marked sh that starts mcpquake is run. One marked bash needs something that only its reader has.
	runnable = regexp.MustCompile("(?s)```sh\n(.*?)```")
	ours     = regexp.MustCompile(`(?m)^\s*mcpquake `)
	link     = regexp.MustCompile(`\]\(([^)#:]+)(#[^)]*)?\)`)
)

// shortened is mcpquake with a brief load. A verdict on so little is beside the
// point, so only bad usage, and a run that gives no result, count as failures.
const shortened = `#!/usr/bin/env bash
words=() brief=()
case $1 in
  run) brief=(--duration 600ms --timeout 30s) ;;
  audit | soak) brief=(--duration 1s --timeout 30s) ;;
  gate | capacity) brief=(--duration 8s) ;;
esac
[[ $1 == run && $* != *--rate* && $* != *--concurrency* ]] && brief+=(--concurrency 4)
while [[ $# -gt 0 && $1 != -- ]]; do words+=("$1"); shift; done
output=$("$SELF" mcpquake "${words[@]}" "${brief[@]}" "$@" 2>&1) && exit
grep -qE '^(FAIL|INCONCLUSIVE) ' <<<"$output" || { echo "mcpquake ${words[*]}: $output" | tee -a "$PROBLEMS"; exit 1; }
`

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
			if _, err := os.Stat(filepath.Join(filepath.Dir(page), match[1])); err != nil {
				t.Errorf("%s: %v", page, err)
			}
		}
	}
}

func TestTheManualsCommandsRun(t *testing.T) {
	t.Parallel()
	modules := os.Getenv("MCPQUAKE_NODE_MODULES")
	node, err := exec.LookPath("node")
	if modules == "" || err != nil {
		t.Skip("MCPQUAKE_NODE_MODULES is not set")
	}
	for _, page := range pages(t) {
		text, _ := os.ReadFile(page)
		for n, block := range runnable.FindAllStringSubmatch(string(text), -1) {
			if !ours.MatchString(block[1]) {
				continue
			}
			t.Run(fmt.Sprint(filepath.Base(page), "/", n+1), func(t *testing.T) {
				t.Parallel()
				home := readersFolder(t, node)
				shell := exec.Command("bash", "-ec", block[1])
				shell.Dir = home
				shell.Env = append(os.Environ(), "SELF="+self, "PROBLEMS="+filepath.Join(home, "problems"), "GORACE=atexit_sleep_ms=0",
					"NODE_OPTIONS=--require "+modules+"/../loopback.cjs", "PATH="+strings.Join([]string{home, filepath.Join(modules, ".bin"), os.Getenv("PATH")}, ":"))
				turns.Hold(t, false)
				output, err := shell.CombinedOutput()
				if problems, _ := os.ReadFile(filepath.Join(home, "problems")); err != nil || len(problems) > 0 {
					t.Errorf("%s\n%v\n%s%s", block[1], err, output, problems)
				}
			})
		}
	}
}

// readersFolder has the examples, a go that builds them, and the built-in server standing in for the reader's own.
func readersFolder(t *testing.T, node string) string {
	home := t.TempDir()
	examples, _ := filepath.Abs("../../../examples")
	contract, err := os.ReadFile(filepath.Join(examples, "contracts", "built-in.yaml"))
	if err != nil {
		t.Fatal(err)
	}
	goTool, _ := exec.LookPath("go")
	const server = `exec "$SELF" mcpquake serve --transport stdio`
	for name, content := range map[string]string{
		"mcpquake":      shortened,
		"node":          "#!/bin/sh\ncase $1 in *server.js) " + server + ";; esac\nexec " + node + ` "$@"`,
		"go":            "#!/bin/sh\n" + `exec ` + goTool + ` -C ` + filepath.Dir(examples) + ` build -race -o "$PWD/$3" "$4"`,
		"old":           "#!/bin/sh\n" + server,
		"new":           "#!/bin/sh\n" + server,
		"contract.yaml": string(contract),
	} {
		if err := os.WriteFile(filepath.Join(home, name), []byte(content), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	if err := os.Symlink(examples, filepath.Join(home, "examples")); err != nil {
		t.Fatal(err)
	}
	return home
}

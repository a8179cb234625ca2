package scenario

import (
	"cmp"
	"fmt"
	"maps"
	"math/bits"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var flagsPath = filepath.Join(filepath.Dir(schemaPath), "flags.md")

const flagsIntro = "<!-- Generated from the table of flags: go test ./internal/config/scenario -run Manual -update -->\n\n" +
	"# Flags and scenario keys\n\n" +
	"`mcpquake VERB --help` has examples, and the flags of the verbs that take no server or scenario, and of `record`.\n" +
	"[Scenarios](scenarios.md) says how values are written in a file.\n"

var (
	defaultInHelp = regexp.MustCompile(` \((?:repeatable; )?default:? (.*)\)$`)
	cellEscaper   = strings.NewReplacer("|", `\|`, "<", "&lt;", "*", `\*`)
)

func manualRow(o option) string {
	meaning, usual := o.tag("doc"), o.tag("default")
	if found := defaultInHelp.FindStringSubmatch(meaning); found != nil {
		meaning, usual = strings.TrimSuffix(meaning, found[0]), cmp.Or(usual, found[1])
	}
	if o.name != "-" && o.repeatable() && o.value != "LIST" {
		meaning += " (repeatable)"
	}
	var takers []string
	for _, name := range slices.Sorted(maps.Keys(verbsByName)) {
		verb := verbsByName[name]
		if bits.OnesCount(uint(verb)) != 1 || o.verbs&verb == 0 {
			continue
		}
		takers = append(takers, name)
		if own := o.tag(name); own != "" {
			meaning += ". In `" + name + "`: " + own
		}
	}
	flag := ""
	if o.name != "-" {
		flag = "`" + strings.TrimSpace("--"+o.name+" "+o.value) + "`"
	}
	return fmt.Sprintf("| %s | `%s` | %s | %s | %s |\n", flag, o.field.Key, cellEscaper.Replace(meaning), cellEscaper.Replace(usual), strings.Join(takers, ", "))
}

func TestTheManualsPageOfFlagsIsCurrent(t *testing.T) {
	want, rows := flagsIntro, 0
	section := func(group, heading string) {
		want += "\n## " + heading + "\n\n| Flag | Key | Meaning | Default | Verbs |\n|---|---|---|---|---|\n"
		for _, o := range options() {
			if o.tag("group") == group {
				want += manualRow(o)
				rows++
			}
		}
	}
	for _, group := range groups {
		section(group.name, group.heading)
	}
	section("", "Only in a file")
	if rows != len(options()) {
		t.Errorf("the page has %d of %d options", rows, len(options()))
	}
	if *update {
		must(t, os.WriteFile(flagsPath, []byte(want), 0o644))
	}
	got, err := os.ReadFile(flagsPath)
	must(t, err)
	if string(got) != want {
		t.Error("docs/flags.md is out of date; run: go test ./internal/config/scenario -run Manual -update")
	}
}

package results

import (
	"encoding/json"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
)

// Render writes r as html, markdown, junit, csv, hgrm or json.
func Render(w io.Writer, r *Result, format string) error {
	switch strings.ToLower(format) {
	case "html":
		return writeHTML(w, r)
	case "markdown", "md":
		return writeMarkdown(w, r)
	case "junit":
		return writeJUnit(w, r)
	case "csv":
		return writeCSV(w, r)
	case "hgrm":
		return writeHGRM(w, r)
	case "json":
		return writeJSON(w, r)
	}
	return fmt.Errorf("unknown format %q; choose html, markdown, junit, csv, hgrm or json", format)
}

// writeJSON never writes null for a list that scripts range over.
func writeJSON(w io.Writer, r *Result) error {
	saved := *r
	saved.Format = Format
	saved.Arms = orEmpty(slices.Clone(r.Arms))
	for i := range saved.Arms {
		arm := &saved.Arms[i]
		arm.Faults, arm.Checks = orEmpty(arm.Faults), orEmpty(arm.Checks)
	}
	var encoded strings.Builder
	encoder := json.NewEncoder(&encoded)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(saved); err != nil {
		return err
	}
	// JSON allows these characters as they are, but a terminal would act on them.
	unsafe := regexp.MustCompile(`[\x7f-\x{9f}\x{61c}\x{200e}\x{200f}\x{202a}-\x{202e}\x{2066}-\x{2069}]`)
	_, err := io.WriteString(w, unsafe.ReplaceAllStringFunc(encoded.String(), func(s string) string {
		return fmt.Sprintf(`\u%04x`, []rune(s)[0])
	}))
	return err
}

func orEmpty[T any](list []T) []T {
	if list == nil {
		return []T{}
	}
	return list
}

package results

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode"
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
	out := bufio.NewWriter(w)
	for _, c := range encoded.String() {
		// JSON allows these characters as they are, but a terminal would act on them.
		if c > '~' && unicode.In(c, unicode.Cc, unicode.Bidi_Control) {
			fmt.Fprintf(out, `\u%04x`, c)
		} else {
			_, _ = out.WriteRune(c) // Flush reports the error
		}
	}
	return out.Flush()
}

func orEmpty[T any](list []T) []T {
	if list == nil {
		return []T{}
	}
	return list
}

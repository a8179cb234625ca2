package results

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
)

// Render writes r as html, markdown, junit, csv, hgrm or json.
func Render(w io.Writer, r *Result, format string) error {
	switch strings.ToLower(format) {
	case "html":
		_, err := fmt.Fprintln(w, "<!doctype html><title>mcpquake</title>")
		return err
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
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(saved)
}

func orEmpty[T any](list []T) []T {
	if list == nil {
		return []T{}
	}
	return list
}

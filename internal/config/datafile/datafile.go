// Package datafile reads the rows that agents take their values from: CSV as people save it, or JSON objects.
package datafile

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/mcpquake/mcpquake/internal/base/content"
	"github.com/mcpquake/mcpquake/internal/base/yamlfile"
)

// Read returns, for each row, the JSON in the given columns. There must be at least one column.
func Read(path string, columns []string) ([][]string, error) {
	read := readTable
	switch strings.ToLower(filepath.Ext(path)) {
	case ".jsonl", ".ndjson", ".json":
		read = readObjects
	case ".xlsx", ".xls", ".ods", ".numbers":
		return nil, fmt.Errorf("%s is a workbook; save its sheet as CSV", path)
	}
	data, err := yamlfile.ReadText(path)
	if err != nil {
		return nil, err
	}
	cells, err := read(path, strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(data)), columns)
	if err != nil {
		return nil, err
	}
	if len(cells) == 0 {
		return nil, fmt.Errorf("%s has no rows; add at least one", path)
	}
	return slices.AppendSeq(make([][]string, 0, len(cells)/len(columns)), slices.Chunk(cells, len(columns))), nil
}

// readObjects takes one list of objects, or objects that follow each other, and returns the cells of all rows.
func readObjects(path, text string, columns []string) (cells []string, _ error) {
	decoder := json.NewDecoder(strings.NewReader(text))
	refuse := func(from int64, why string) error {
		rest := strings.TrimLeft(text[from:], " \t\n")
		if next := strings.TrimLeft(strings.TrimPrefix(rest, ","), " \t\n"); strings.HasPrefix(next, "{") {
			rest = next
		}
		return fmt.Errorf("%s:%d: %s", path, 1+strings.Count(text[:len(text)-len(rest)], "\n"), why)
	}
	const notARow = "this is not a JSON object; write a list of objects, or one object on each line with no comma after it"
	isList := strings.HasPrefix(strings.TrimSpace(text), "[")
	if isList {
		_, _ = decoder.Token() // It is the bracket.
	}
	for decoder.More() {
		from := decoder.InputOffset()
		var raw json.RawMessage
		var compact bytes.Buffer
		if decoder.Decode(&raw) != nil || json.Compact(&compact, raw) != nil || raw[0] != '{' {
			return nil, refuse(from, notARow)
		}
		object := content.Content{JSON: compact.String()}
		for _, column := range columns {
			value := cmp.Or(object.At(gjson.Escape(column)).Raw, object.At(column).Raw)
			if value == "" {
				return nil, refuse(from, fmt.Sprintf("this row has no %s, which {{row.%s}} needs", yamlfile.Quote(column), column))
			}
			cells = append(cells, value)
		}
	}
	switch rest := strings.TrimSpace(text[decoder.InputOffset():]); {
	case isList && rest == "":
		return nil, fmt.Errorf("%s: the list has no closing ]; the file may have been cut short", path)
	case isList && rest != "]" || !isList && rest != "":
		return nil, refuse(decoder.InputOffset(), notARow)
	}
	return cells, nil
}

// Package datafile reads the rows that agents take their values from: CSV as people save it, or JSON lines.
package datafile

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/mcpquake/mcpquake/internal/base/content"
	"github.com/mcpquake/mcpquake/internal/base/yamlfile"
)

// Read returns, for each row, the JSON in the given columns. There must be at least one column.
func Read(path string, columns []string) (rows [][]string, err error) {
	read := readTable
	switch strings.ToLower(filepath.Ext(path)) {
	case ".jsonl", ".ndjson", ".json":
		read = readLines
	case ".xlsx", ".xls", ".ods", ".numbers":
		return nil, fmt.Errorf("%s is a workbook; save its sheet as CSV", path)
	}
	data, err := yamlfile.ReadText(path)
	if err != nil {
		return nil, err
	}
	if rows, err = read(path, strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(data)), columns); err == nil && len(rows) == 0 {
		err = fmt.Errorf("%s has no rows; add at least one", path)
	}
	return rows, err
}

func readLines(path, text string, columns []string) (rows [][]string, _ error) {
	for i, line := range strings.Split(text, "\n") {
		if strings.TrimSpace(line) == "" {
			continue
		}
		var compact bytes.Buffer
		if err := json.Compact(&compact, []byte(line)); err != nil || compact.Bytes()[0] != '{' {
			return nil, fmt.Errorf("%s:%d: this line is not one JSON object; write each row as an object, on a line of its own", path, i+1)
		}
		object := content.Content{JSON: compact.String()}
		var row []string
		for _, column := range columns {
			value := cmp.Or(object.At(gjson.Escape(column)).Raw, object.At(column).Raw)
			if value == "" {
				return nil, fmt.Errorf("%s:%d: this row has no %s, which {{row.%s}} needs", path, i+1, yamlfile.Quote(column), column)
			}
			row = append(row, value)
		}
		rows = append(rows, row)
	}
	return rows, nil
}

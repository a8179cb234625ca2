package datafile

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/mcpquake/mcpquake/internal/base/content"
	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/internal/base/yamlfile"
)

// record is a row that is not empty, or the reason that it cannot be read.
type record struct {
	line  int
	cells []string
	err   error
}

// MissingColumn is the error of a table whose header lacks a name.
type MissingColumn struct {
	Name string
	error
}

// titleRows is how far down the header is looked for.
const titleRows = 50

// readTable guesses nothing: the header is the first row that names the columns,
// and the separator is the one that splits it into the most.
func readTable(path, data string, columns []string) ([][]string, error) {
	var best []record
	found := -1
	for _, separator := range ",;\t|" {
		records := split(data, separator)
		for i, r := range records[:min(len(records), titleRows)] {
			n := len(slices.DeleteFunc(slices.Clone(columns), func(column string) bool { return r.index(column) < 0 }))
			if r.err == nil && (n > found || n == found && r.width() > best[0].width() && (n == 0 || r.line == best[0].line)) {
				best, found = records[i:], n
			}
		}
	}
	if best == nil {
		return nil, nil
	}
	header := best[0]
	for _, column := range columns {
		i := header.index(column)
		if i < 0 {
			return nil, &MissingColumn{column, fmt.Errorf("%s:%d: %w", path, header.line, yamlfile.Unknown("column", column, header.cells))}
		}
		if slices.Contains(header.cells[i+1:], header.cells[i]) {
			return nil, fmt.Errorf("%s:%d: two columns are named %s; rename one", path, header.line, yamlfile.Quote(column))
		}
	}
	var rows [][]string
	for _, r := range best[1:] {
		switch {
		case r.err != nil:
			return nil, fmt.Errorf(`%s:%d: %w; put a cell that holds a quote in quotes, and double it: "5"" disk"`, path, r.line, r.err)
		case len(r.cells) < header.width() || r.width() > len(header.cells):
			return nil, fmt.Errorf("%s:%d: this row has %s, and the header on line %d has %d; put quotes around a cell that holds the separator, and remove what is no row",
				path, r.line, text.Count(len(r.cells), "cell"), header.line, header.width())
		case slices.Equal(r.cells, header.cells): // Two files were joined.
			continue
		}
		var row []string
		for _, column := range columns {
			row = append(row, string(content.Encode(r.cells[header.index(column)])))
		}
		rows = append(rows, row)
	}
	return rows, nil
}

// split drops the spaces around each cell that is not in quotes.
func split(data string, separator rune) (records []record) {
	lines := strings.Split(data, "\n")
	reader := csv.NewReader(strings.NewReader(data))
	reader.Comma, reader.FieldsPerRecord, reader.TrimLeadingSpace = separator, -1, separator != '\t'
	for {
		cells, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return records
		}
		if bad, ok := errors.AsType[*csv.ParseError](err); ok {
			records = append(records, record{line: bad.StartLine, err: bad.Err})
			continue
		}
		for i, cell := range cells {
			if line, column := reader.FieldPos(i); !strings.HasPrefix(lines[line-1][min(column-1, len(lines[line-1])):], `"`) {
				cells[i] = strings.TrimSpace(cell)
			}
		}
		r := record{cells: cells}
		if r.line, _ = reader.FieldPos(0); r.width() > 0 {
			records = append(records, r)
		}
	}
}

// width leaves out the empty cells at the end, which a spreadsheet adds.
func (r record) width() int {
	n := len(r.cells)
	for n > 0 && r.cells[n-1] == "" {
		n--
	}
	return n
}

// index finds a column by its name, in another letter case if need be.
func (r record) index(column string) int {
	if i := slices.Index(r.cells, column); i >= 0 {
		return i
	}
	return slices.IndexFunc(r.cells, func(cell string) bool { return strings.EqualFold(strings.TrimSpace(cell), column) })
}

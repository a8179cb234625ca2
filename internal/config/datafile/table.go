package datafile

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"iter"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/mcpquake/mcpquake/internal/base/content"
	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/internal/base/yamlfile"
)

// record is a row that is not empty, or the reason that it cannot be read.
type record struct {
	// number counts the records, and line the lines.
	number, line int
	cells        []string
	err          error
}

// MissingColumn is the error of a table whose header lacks a name.
type MissingColumn struct {
	Name string
	error
}

// titleRows is how far down the header is looked for.
const titleRows = 50

// findHeader returns the row that names most of the columns, and its separator. Of several, a
// title is the narrower, as is the header when the wrong separator splits it.
func findHeader(data string, columns []string) (header record, separator rune) {
	found := -1
	for _, tried := range ",;\t|" {
		for r := range split(data, tried) {
			n := len(slices.DeleteFunc(slices.Clone(columns), func(column string) bool { return r.index(column) < 0 }))
			// A list of one column may have its name as a title too.
			repeats := n > 0 && tried == separator && r.width() == 1 && header.width() == 1 && r.number == header.number+1
			if r.err == nil && (n > found || n == found && (r.width() > header.width() || repeats)) {
				header, separator, found = r, tried, n
				header.cells = slices.Clone(r.cells)
			}
			if r.number == titleRows {
				break
			}
		}
	}
	return header, separator
}

// readTable returns the cells of all rows.
func readTable(path, data string, columns []string) (cells []string, _ error) {
	header, separator := findHeader(data, columns)
	if header.cells == nil {
		return nil, nil
	}
	var indexes []int
	for _, column := range columns {
		i := header.index(column)
		if i < 0 {
			return nil, &MissingColumn{column, fmt.Errorf("%s:%d: %w", path, header.line, yamlfile.Unknown("column", column, header.cells))}
		}
		if slices.Contains(header.cells[i+1:], header.cells[i]) {
			return nil, fmt.Errorf("%s:%d: two columns are named %s; rename one", path, header.line, yamlfile.Quote(column))
		}
		indexes = append(indexes, i)
	}
	// Growing a list of millions would need twice its memory. A cell takes a byte at least.
	cells = make([]string, 0, min((strings.Count(data, "\n")+1)*len(columns), len(data)))
	// A title that a spreadsheet has padded is no header of unnamed columns.
	widest := len(header.cells)
	if header.width() == 1 {
		widest = 1
	}
	// sumLine is that of the latest row, if it reads like a sum.
	sumLine := 0
	for r := range split(data, separator) {
		switch {
		case r.number <= header.number:
			continue
		case r.err != nil:
			return nil, fmt.Errorf(`%s:%d: %w; put a cell that holds a quote in quotes, and double it: "5"" disk"`, path, r.line, r.err)
		case len(r.cells) < header.width() || r.width() > widest:
			return nil, fmt.Errorf("%s:%d: this row has %s, and the header on line %d has %d; put quotes around a cell that holds the separator, and remove what is no row",
				path, r.line, text.Count(len(r.cells), "cell"), header.line, header.width())
		case slices.Equal(r.cells, header.cells): // Two files were joined.
			continue
		case r.number == header.number+1 && r.givesUnits():
			return nil, fmt.Errorf("%s:%d: this row gives units, not values; remove it", path, r.line)
		}
		sumLine = 0
		if r.givesSums() {
			sumLine = r.line
		}
		for _, i := range indexes {
			cells = append(cells, asJSON(r.cells[i]))
		}
	}
	if sumLine > 0 {
		return nil, fmt.Errorf("%s:%d: the last row is a total, not values; remove it, or move it up if it is meant", path, sumLine)
	}
	return cells, nil
}

var bracketed = regexp.MustCompile(`^[(\[]\D+[)\]]$`)

// givesUnits is true of a row with gaps, whose other cells are symbols, or in brackets.
func (r record) givesUnits() bool {
	return slices.Contains(r.cells, "") && !slices.ContainsFunc(r.cells, func(cell string) bool {
		isValue := strings.ContainsFunc(cell, unicode.IsLetter) || strings.ContainsFunc(cell, unicode.IsDigit)
		return isValue && !bracketed.MatchString(cell)
	})
}

func (r record) givesSums() bool {
	return len(r.cells) > 1 && slices.Contains([]string{"total", "totals", "grand total", "sum"}, strings.TrimSuffix(strings.ToLower(r.cells[0]), ":"))
}

func asJSON(cell string) string {
	if strings.ContainsFunc(cell, func(r rune) bool { return r < ' ' || r > '~' || r == '"' || r == '\\' }) {
		return string(content.Encode(cell))
	}
	return `"` + cell + `"`
}

// split drops the spaces around each cell that is not in quotes. A record's cells last until the next.
func split(data string, separator rune) iter.Seq[record] {
	return func(yield func(record) bool) {
		reader := csv.NewReader(strings.NewReader(data))
		reader.Comma, reader.FieldsPerRecord, reader.TrimLeadingSpace, reader.ReuseRecord = separator, -1, separator != '\t', true
		// rest begins at line.
		rest, line := data, 1
		for number := 1; ; {
			cells, err := reader.Read()
			if errors.Is(err, io.EOF) {
				return
			}
			r := record{number: number, cells: cells}
			if bad, ok := errors.AsType[*csv.ParseError](err); ok {
				r.line, r.cells, r.err = bad.StartLine, nil, bad.Err
			} else {
				r.line, _ = reader.FieldPos(0)
			}
			for i, cell := range r.cells {
				at, column := reader.FieldPos(i)
				for ; line < at; line++ {
					_, rest, _ = strings.Cut(rest, "\n")
				}
				if !strings.HasPrefix(rest[min(column-1, len(rest)):], `"`) {
					cells[i] = strings.TrimSpace(cell)
				}
			}
			if r.err == nil && r.width() == 0 {
				continue
			}
			if !yield(r) {
				return
			}
			number++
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

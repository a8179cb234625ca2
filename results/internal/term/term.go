// Package term lays text out for a terminal of 80 columns. Whatever it is given
// is shown as text: only its own colours reach the terminal as control codes.
package term

import (
	"slices"
	"strings"

	"github.com/mattn/go-runewidth"

	"github.com/mcpquake/mcpquake/internal/base/text"
)

// Columns is the width that no line exceeds.
const Columns = 80

// Style is an ANSI graphic rendition.
type Style string

// The styles in use.
const (
	Plain   Style = ""
	Bold    Style = "1"
	Faint   Style = "2"
	Red     Style = "1;31"
	Green   Style = "1;32"
	Yellow  Style = "1;33"
	Magenta Style = "35"
	Cyan    Style = "36"
)

// Span is text in one style.
type Span struct {
	Style Style
	Text  string
}

// cells ignores the locale, so that a result looks the same everywhere.
var cells = &runewidth.Condition{StrictEmojiNeutral: true}

// Page gathers lines.
type Page struct {
	Colour bool
	out    strings.Builder
}

func (p *Page) String() string { return p.out.String() }

// Line writes one line, cut at the last column.
func (p *Page) Line(spans ...Span) {
	var line strings.Builder
	room := Columns
	for _, span := range spans {
		if room <= 0 {
			break
		}
		s := cells.Truncate(flat(span.Text), room, "…")
		room -= cells.StringWidth(s)
		if p.Colour && span.Style != Plain && strings.TrimSpace(s) != "" {
			s = "\x1b[" + string(span.Style) + "m" + s + "\x1b[0m"
		}
		line.WriteString(s)
	}
	p.out.WriteString(strings.TrimRight(line.String(), " ") + "\n")
}

// Hang writes body after lead, wrapped to line up under its own beginning.
func (p *Page) Hang(body Span, lead ...Span) { p.hang(body, lead, widthOf(lead)) }

// Item writes a mark, a name and what is said of it, in columns. A long name
// pushes only the first line aside.
func (p *Page) Item(mark, name, body Span) {
	const nameWidth = 21
	gap := strings.Repeat(" ", max(nameWidth-Width(name.Text), 2))
	p.hang(body, []Span{mark, name, {Text: gap}}, Width(mark.Text)+nameWidth)
}

func (p *Page) hang(body Span, lead []Span, indent int) {
	const narrowest = 20
	used := widthOf(lead)
	if indent > Columns-narrowest {
		indent = 4
	}
	margin := []Span{{Text: strings.Repeat(" ", indent)}}
	if used > Columns-narrowest {
		if p.Line(lead...); body.Text == "" {
			return
		}
		lead, used = margin, indent
	}
	for _, line := range wrap(flat(body.Text), Columns-used, Columns-indent) {
		p.Line(append(slices.Clip(lead), Span{body.Style, line})...)
		lead = margin
	}
}

func widthOf(spans []Span) (width int) {
	for _, span := range spans {
		width += Width(span.Text)
	}
	return width
}

// Command writes a shell command so that it can be pasted. It breaks with a
// backslash between words, never inside quotes, so one long word may overrun.
func (p *Page) Command(indent, command string) {
	line := indent
	for i, word := range shellWords(text.Plain(command)) {
		if i > 0 && Width(line+word) > Columns-3 {
			p.out.WriteString(line + " \\\n")
			line = indent + "  "
		} else if i > 0 {
			line += " "
		}
		line += word
	}
	p.out.WriteString(line + "\n")
}

// shellWords splits at the spaces that are not quoted, and keeps the quotes.
func shellWords(command string) []string {
	var words []string
	var quote rune
	start, escaped := 0, false
	for i, r := range command {
		switch {
		case escaped:
			escaped = false
		case r == '\\' && quote != '\'':
			escaped = true
		case r == quote:
			quote = 0
		case quote != 0:
		case r == '\'' || r == '"':
			quote = r
		case r == ' ':
			words, start = append(words, command[start:i]), i+1
		}
	}
	return append(words, command[start:])
}

// Table writes rows under a faint head, the first column to the left and the
// others to the right. A name that the page is too narrow for stands above its row.
func (p *Page) Table(head []string, rows [][]string) {
	all := append([][]string{head}, rows...)
	widths := make([]int, len(head))
	for _, row := range all {
		for i, cell := range row {
			widths[i] = max(widths[i], Width(cell))
		}
	}
	room := Columns - 2
	for _, width := range widths[1:] {
		room -= width + 2
	}
	widths[0] = min(widths[0], max(room, 8))
	for n, row := range all {
		name := row[0]
		if Width(name) > widths[0] {
			p.Hang(Span{Text: name}, Span{Text: "  "})
			name = ""
		}
		line := "  " + Pad(name, widths[0])
		for i, cell := range row[1:] {
			line += cells.FillLeft(flat(cell), widths[i+1]+2)
		}
		if n == 0 {
			p.Line(Span{Faint, line})
		} else {
			p.Line(Span{Plain, line})
		}
	}
}

// Width is the number of columns that s takes.
func Width(s string) int { return cells.StringWidth(flat(s)) }

// Fit cuts or pads s to width.
func Fit(s string, width int) string { return Pad(cells.Truncate(flat(s), width, "…"), width) }

// Pad fills s to at least width.
func Pad(s string, width int) string { return cells.FillRight(flat(s), width) }

var spaces = strings.NewReplacer("\n", " ", "\t", " ")

func flat(s string) string { return spaces.Replace(text.Plain(s)) }

// wrap breaks at spaces, and inside a word only if no line could hold it.
func wrap(s string, first, rest int) []string {
	var lines []string
	line, room := "", first
	for word := range strings.FieldsSeq(s) {
		if line != "" && cells.StringWidth(line)+1+cells.StringWidth(word) <= room {
			line += " " + word
			continue
		}
		if line != "" {
			lines, room = append(lines, line), rest
		}
		pieces := strings.Split(cells.Wrap(word, room), "\n")
		lines, line = append(lines, pieces[:len(pieces)-1]...), pieces[len(pieces)-1]
	}
	return append(lines, line)
}

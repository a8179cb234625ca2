package mcpwire

import (
	"errors"
	"fmt"
	"strings"

	"github.com/tidwall/gjson"
)

const mostPages = 1000

// Pager follows the cursors of one walk through a list. Its zero value is ready.
type Pager struct{ seen map[string]bool }

// Next takes a page's result, and returns the cursor of the next page if there is one.
// Only 2026-07-28 makes the empty string a cursor; older servers write it for the end.
func (p *Pager) Next(revision string, page gjson.Result) (cursor string, more bool, err error) {
	next := page.Get("nextCursor")
	switch {
	case next.Type != gjson.String, next.Str == "" && revision < Modern:
		return "", false, nil
	case p.seen[next.Str]:
		return "", false, errors.New("the list does not end: its cursor repeats")
	case len(p.seen)+1 == mostPages:
		return "", false, fmt.Errorf("the list does not end within %d pages", mostPages)
	case p.seen == nil:
		p.seen = map[string]bool{}
	}
	cursor = strings.Clone(next.Str)
	p.seen[cursor] = true
	return cursor, true, nil
}

// Package marker names each call, so that it can be recognised on any wire, even
// behind a gateway that renumbers requests.
package marker

import (
	"bytes"
	"crypto/rand"
	"regexp"
	"strconv"
	"strings"
	"sync"
)

// Prefix opens every marker of one arm, and of no other.
type Prefix string

// New returns a prefix that no earlier run has used.
func New() Prefix { return Prefix("mq" + strings.ToLower(rand.Text()[:8]) + "-") }

// Append adds call's marker. Its last letter keeps digits that follow from joining the number.
func (p Prefix) Append(buf []byte, call int64) []byte {
	return append(strconv.AppendInt(append(buf, p...), call, 10), 'x')
}

// Find returns the call of the first marker in data, or 0.
func (p Prefix) Find(data []byte) int64 {
	_, rest, found := bytes.Cut(data, []byte(p))
	if !found {
		return 0
	}
	var call int64
	for i, c := range rest[:min(len(rest), 19)] {
		switch {
		case c == 'x' && i > 0:
			return call
		case c < '0' || c > '9':
			return 0
		}
		call = call*10 + int64(c-'0')
	}
	return 0
}

// Echo returns own if a reply holds that call's marker anywhere, and otherwise what Find does.
func (p Prefix) Echo(reply []byte, own int64) int64 {
	first := p.Find(reply)
	if first != 0 && first != own && bytes.Contains(reply, p.Append(nil, own)) {
		return own
	}
	return first
}

var anyMarker = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`mq[a-z2-7]{8}-\d+x`) })

// Deface changes the markers in data, of any arm, so that they name no call.
func Deface(data []byte) {
	for _, at := range anyMarker().FindAllIndex(data, -1) {
		data[at[0]] = 'r'
	}
}

// Draw maps a call and a salt to a number in [0, 1). Processes that share the
// salt agree on a random choice of calls without talking to each other.
func Draw(call, salt int64) float64 {
	// The finaliser of SplitMix64.
	z := uint64(call)*0x9e3779b97f4a7c15 + uint64(salt)*0xd1342543de82ef95
	z = (z ^ z>>30) * 0xbf58476d1ce4e5b9
	z = (z ^ z>>27) * 0x94d049bb133111eb
	return float64((z^z>>31)>>11) / (1 << 53)
}

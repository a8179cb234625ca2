package secret

import (
	"encoding/base64"
	"regexp"
	"strings"
)

var (
	// encoded is a run of either alphabet that is long enough to hold the shortest secret.
	encoded    = regexp.MustCompile(`[A-Za-z0-9+/_-]{7,}`)
	toStandard = strings.NewReplacer("-", "+", "_", "/")
)

// locateEncoded finds the set's values inside base64, as in a Basic header, whatever stands before them.
// A span has every character that holds a bit of the value.
func (s *Set) locateEncoded(text string) (found []span) {
	for _, run := range encoded.FindAllStringIndex(text, -1) {
		standard := toStandard.Replace(text[run[0]:run[1]])
		// The run may begin with letters that are no part of the encoding.
		for skipped := range 4 {
			decoded, _ := base64.RawStdEncoding.DecodeString(standard[skipped:]) // only a stray last character is left out
			start := run[0] + skipped
			for _, inner := range s.locatePlain(string(decoded)) {
				found = append(found, span{start + inner.from*4/3, start + (inner.to*4+2)/3})
			}
		}
	}
	return found
}

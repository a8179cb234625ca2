package secret

import (
	"encoding/base64"
	"strings"
	"testing"
)

func TestASecretIsHiddenInsideBase64(t *testing.T) {
	for _, value := range []string{"hunt2", "p?>~?>~?>~word", "a-much-longer-value-0123456789"} {
		flipped := []byte(value)
		for i := range flipped {
			flipped[i] ^= 0xc3
		}
		s, other := NewSet(value), string(flipped)
		for _, encoding := range []*base64.Encoding{base64.StdEncoding, base64.RawURLEncoding} {
			for _, before := range []string{"", "u:", "me:", "user:"} {
				for _, after := range []string{"", "\n", ":x"} {
					for _, lead := range []string{"Basic ", "/", "a/", "id-"} {
						quoted := func(value string) string { return lead + encoding.EncodeToString([]byte(before+value+after)) + "." }
						// Nothing that is left may depend on the value.
						got, want := s.Scrub(quoted(value)), NewSet(other).Scrub(quoted(other))
						if got != want || !strings.Contains(got, Mask) {
							t.Errorf("%s became %s, want %s", quoted(value), got, want)
						}
					}
				}
			}
		}
		if plain := "an ordinary dXNlcjpub3RoaW5n sentence"; s.Scrub(plain) != plain {
			t.Errorf("got %s", s.Scrub(plain))
		}
	}
}

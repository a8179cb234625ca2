package text

import "testing"

func TestCountSpellsThePlural(t *testing.T) {
	for noun, want := range map[string]string{"call": "2 calls", "process": "2 processes", "reply": "2 replies", "key": "2 keys", "deploy": "2 deploys"} {
		if got := Count(2, noun); got != want || Count(1, noun) != "1 "+noun {
			t.Errorf("got %q and %q", got, Count(1, noun))
		}
	}
}

package marker

import (
	"math"
	"testing"
)

func TestFindReadsBackWhatAppendWrote(t *testing.T) {
	p := New()
	for _, call := range []int64{1, 42, 1 << 40} {
		text := append(p.Append([]byte(`{"message":"order-`), call), `123"}`...)
		if got := p.Find(text); got != call {
			t.Errorf("Find(%s) = %d, want %d", text, got, call)
		}
		if got := New().Find(text); got != 0 {
			t.Errorf("another arm's prefix found call %d in %s", got, text)
		}
	}
	for _, damaged := range []string{"", string(p), string(p) + "x", string(p) + "12", string(p) + "1y2x", string(p) + "99999999999999999999999x"} {
		if got := p.Find([]byte(damaged)); got != 0 {
			t.Errorf("Find(%q) = %d, want 0", damaged, got)
		}
	}
}

func TestDrawPicksItsShareWhateverTheStride(t *testing.T) {
	for _, stride := range []int64{1, 2, 50} {
		picked := 0.0
		for call := range int64(20_000) {
			if Draw(call*stride, 7) < 0.1 {
				picked++
			}
		}
		if share := picked / 20_000; math.Abs(share-0.1) > 0.01 {
			t.Errorf("every %dth call: picked %.3f, want 0.1", stride, share)
		}
	}
}

func TestEchoPrefersTheCallsOwnMarker(t *testing.T) {
	p := New()
	quoting := p.Append(append(p.Append(nil, 7), " and "...), 9)
	if own, other, none := p.Echo(quoting, 9), p.Echo(quoting, 8), p.Echo([]byte("nothing"), 8); own != 9 || other != 7 || none != 0 {
		t.Fatalf("got %d, %d and %d; want 9, 7 and 0", own, other, none)
	}
}

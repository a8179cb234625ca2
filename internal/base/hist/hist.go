// Package hist fixes the shape of every latency histogram, so that any two merge exactly.
package hist

import (
	"fmt"
	"time"

	hdr "github.com/HdrHistogram/hdrhistogram-go"
)

// Longest is the largest latency that a histogram tells apart.
const Longest = time.Hour

// New returns an empty histogram of nanoseconds, exact to three digits above a microsecond.
func New() *hdr.Histogram { return hdr.New(int64(time.Microsecond), int64(Longest), 3) }

// Record clamps d into range, because the library drops what falls outside it.
func Record(h *hdr.Histogram, d time.Duration) {
	_ = h.RecordValue(int64(min(max(d, 0), Longest)))
}

// Encode returns h in the compressed base64 form of HDR logs, or "" if it is empty.
func Encode(h *hdr.Histogram) string {
	if h == nil || h.TotalCount() == 0 {
		return ""
	}
	// Only an unknown encoding version or a failing writer makes this fail.
	text, _ := h.Encode(hdr.V2CompressedEncodingCookieBase)
	return string(text)
}

// Decode reverses Encode.
func Decode(text string) (*hdr.Histogram, error) {
	if text == "" {
		return New(), nil
	}
	h, err := hdr.Decode([]byte(text))
	if err != nil {
		return nil, fmt.Errorf("damaged histogram: %w", err)
	}
	return h, nil
}

// Millis returns a percentile, from 0 to 100, in milliseconds.
func Millis(h *hdr.Histogram, percentile float64) float64 {
	return float64(h.ValueAtQuantile(percentile)) / float64(time.Millisecond)
}

// SamplesFor is the fewest samples that put one beyond the percentile.
func SamplesFor(percentile float64) int64 {
	if percentile >= 100 {
		return 1
	}
	return int64(100/(100-percentile) + 0.5)
}

// Lazy is a histogram that takes no memory until its first value, and survives gob and JSON.
type Lazy struct {
	// Histogram is nil while it is empty.
	*hdr.Histogram
}

// Record is the package's Record.
func (l *Lazy) Record(d time.Duration) {
	if l.Histogram == nil {
		l.Histogram = New()
	}
	Record(l.Histogram, d)
}

// Add takes in the values of other, and shares no memory with it.
func (l *Lazy) Add(other Lazy) {
	if other.Histogram == nil {
		return
	}
	if l.Histogram == nil {
		l.Histogram = New()
	}
	l.Merge(other.Histogram)
}

// MarshalText is Encode.
func (l Lazy) MarshalText() ([]byte, error) { return []byte(Encode(l.Histogram)), nil }

// UnmarshalText is Decode.
func (l *Lazy) UnmarshalText(text []byte) (err error) {
	if l.Histogram = nil; len(text) > 0 {
		l.Histogram, err = Decode(string(text))
	}
	return err
}

// GobEncode is MarshalText, which gob does not use.
func (l Lazy) GobEncode() ([]byte, error) { return l.MarshalText() }

// GobDecode is UnmarshalText.
func (l *Lazy) GobDecode(text []byte) error { return l.UnmarshalText(text) }

// Counts is the values that a histogram holds, each with its count. Compressing a histogram takes a millisecond
// and a megabyte, and copying one 190 kB, which a process that is timing calls cannot spare. Lists may be joined.
type Counts [][2]int64

// CountsOf lists what h holds.
func CountsOf(h *hdr.Histogram) (counts Counts) {
	sparse := hdr.NewPacked(h.LowestTrackableValue(), h.HighestTrackableValue(), int(h.SignificantFigures()))
	sparse.MergeFrom(h)
	for value, n := range sparse.ForEachBucket {
		counts = append(counts, [2]int64{value, n})
	}
	return counts
}

// AddTo records the counts in h, and returns it.
func (c Counts) AddTo(h *hdr.Histogram) *hdr.Histogram {
	for _, pair := range c {
		_ = h.RecordValues(min(pair[0], int64(Longest)), pair[1]) // it is in range
	}
	return h
}

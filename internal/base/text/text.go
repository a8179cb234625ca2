// Package text words figures and foreign text the same way in every message and view.
package text

import (
	"math"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/dustin/go-humanize"
)

// Number groups digits: 1,840.
func Number[N int | int64](n N) string { return humanize.Comma(int64(n)) }

// Count puts a number before a noun with a regular plural: "3 restarts".
func Count[N int | int64](n N, noun string) string {
	switch {
	case n == 1:
	case strings.HasSuffix(noun, "s") || strings.HasSuffix(noun, "sh"):
		noun += "es"
	case strings.HasSuffix(noun, "y") && !strings.HasSuffix(noun, "ey") && !strings.HasSuffix(noun, "oy") && !strings.HasSuffix(noun, "ay"):
		noun = strings.TrimSuffix(noun, "y") + "ies"
	default:
		noun += "s"
	}
	return Number(n) + " " + noun
}

// Figure keeps three significant digits, and every digit before the point.
func Figure(v float64) string {
	switch size := math.Abs(v); {
	case size >= 99.95:
		return Number(int64(math.Round(v)))
	case size >= 9.995:
		return strconv.FormatFloat(v, 'f', 1, 64)
	case size >= 0.1 || size == 0:
		return strconv.FormatFloat(v, 'f', 2, 64)
	default:
		return strconv.FormatFloat(v, 'f', 3, 64)
	}
}

// Millis words a time given in milliseconds: "0.32 ms", "2.10 s".
func Millis(ms float64) string {
	if ms >= 999.5 {
		return Figure(ms/1000) + " s"
	}
	return Figure(ms) + " ms"
}

// Duration is Millis for a time.Duration.
func Duration(d time.Duration) string { return Millis(float64(d) / float64(time.Millisecond)) }

// Plain makes foreign text safe to show: control and direction characters,
// other than newline and tab, become visible escapes.
func Plain(s string) string {
	var b strings.Builder
	for _, r := range strings.ToValidUTF8(s, "\uFFFD") {
		if r != '\n' && r != '\t' && (unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)) {
			b.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}

// Line is Plain on one line of at most limit characters.
func Line(s string, limit int) string {
	runes := []rune(Plain(strings.Join(strings.Fields(s), " ")))
	if len(runes) > limit {
		return string(runes[:limit-1]) + "…"
	}
	return string(runes)
}

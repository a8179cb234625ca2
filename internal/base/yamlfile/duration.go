package yamlfile

import (
	"fmt"
	"regexp"
	"strings"
	"time"
)

// MaxDuration is the longest duration that is accepted.
const MaxDuration = 365 * 24 * time.Hour

var (
	leadingDays = regexp.MustCompile(`^([0-9.]+)d(.*)$`)
	// A space between two digits stays, so that "1 5s" is an error.
	spacedUnit = regexp.MustCompile(`\s*([a-zµ]+)\s*`)
)

// ParseDuration reads a duration that is not negative. It takes Go's units and
// days, in any letter case: 250ms, 10 s, 1h30m, 3d.
func ParseDuration(s string) (time.Duration, error) {
	rest, days := strings.ToLower(strings.TrimSpace(s)), 0.0
	if number, err := ParseNumber(rest); err == nil && number > 0 {
		return 0, fmt.Errorf("%s has no unit; write %gs or %gms", Quote(s), number, number)
	}
	rest = spacedUnit.ReplaceAllString(rest, "$1")
	var daysErr error
	if match := leadingDays.FindStringSubmatch(rest); match != nil {
		days, daysErr = ParseNumber(match[1])
		rest = "0s" + match[2]
	}
	d, err := time.ParseDuration(rest)
	switch {
	case err != nil || daysErr != nil:
		return 0, fmt.Errorf("%s is not a duration; write it like 250ms, 10s, 1h30m or 3d", Quote(s))
	case d < 0:
		return 0, fmt.Errorf("%s is negative; write it like 10s", Quote(s))
	case days*24+d.Hours() > MaxDuration.Hours():
		return 0, fmt.Errorf("%s is over the limit of 365 days", Quote(s))
	}
	return d + time.Duration(days*float64(24*time.Hour)), nil
}

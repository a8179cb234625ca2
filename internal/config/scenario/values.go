package scenario

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/mcpquake/mcpquake/analysis"
	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/internal/base/yamlfile"
	"github.com/mcpquake/mcpquake/internal/mcpwire"
)

// The limits that docs/limits.md states.
const (
	MaxInFlight = 100_000
	MaxUsers    = 10_000
	MaxRate     = 10_000_000

	minRate        = 0.001
	maxCalls       = 1_000_000_000_000
	maxEntries     = 1_000_000
	maxUpstreams   = 100
	maxOperations  = 10_000
	maxSubscribers = 100_000
	maxFaults      = 1_000
	maxStages      = 1_000
	maxRepeats     = 10_000
	maxShards      = 10_000
	maxWeight      = 1_000_000_000
)

// Each type here reads one kind of value, the same way from a flag and a file.
type (
	inFlight    int
	users       int
	subscribers int
	entries     int
	repeats     int
	total       int64
	rate        float64
	weight      float64
	// span is a duration above zero.
	span time.Duration
	// fraction is written as 5% or 0.05.
	fraction float64
	// word is text that is not empty.
	word string
	// path is relative to the file that it is written in.
	path string
	// program is a path, or a name to find in PATH.
	program   string
	assertion string
	arms      []string
	shard     struct{ index, count int }

	policy    string
	front     string
	arrivals  string
	transport string
	protocol  string
)

func (v *inFlight) UnmarshalText(s []byte) error    { return readCount(v, s, MaxInFlight) }
func (v *users) UnmarshalText(s []byte) error       { return readCount(v, s, MaxUsers) }
func (v *subscribers) UnmarshalText(s []byte) error { return readCount(v, s, maxSubscribers) }
func (v *entries) UnmarshalText(s []byte) error     { return readCount(v, s, maxEntries) }
func (v *repeats) UnmarshalText(s []byte) error     { return readCount(v, s, maxRepeats) }
func (v *total) UnmarshalText(s []byte) error       { return readCount(v, s, maxCalls) }

func readCount[N ~int | ~int64](into *N, s []byte, limit int64) error {
	n, err := yamlfile.ParseWhole(string(s))
	switch {
	case err != nil:
		return err
	case n < 1:
		return fmt.Errorf("%d is too few; give 1 or more", n)
	case n > limit:
		return fmt.Errorf("%s is over the limit of %s; give at most that", text.Number(n), text.Number(limit))
	}
	*into = N(n)
	return nil
}

func (v *rate) UnmarshalText(s []byte) error {
	return readPositive(v, strings.TrimSuffix(string(s), "/s"), minRate, MaxRate)
}

func (v *weight) UnmarshalText(s []byte) error {
	return readPositive(v, string(s), 1.0/maxWeight, maxWeight)
}

func readPositive[N ~float64](into *N, s string, least, limit float64) error {
	n, err := yamlfile.ParseNumber(s)
	switch {
	case err != nil:
		return err
	case n <= 0:
		return fmt.Errorf("%g is not above zero; give a positive number", n)
	case n < least || n > limit:
		return fmt.Errorf("%g is beyond the limits; give a number from %s to %s", n, humanize.Commaf(least), humanize.Commaf(limit))
	}
	*into = N(n)
	return nil
}

func (v *span) UnmarshalText(s []byte) error {
	d, err := yamlfile.ParseDuration(string(s))
	if err == nil && d == 0 {
		return errors.New("zero is no time at all; give a duration such as 5s, or leave it out")
	}
	*v = span(d)
	return err
}

func (v *fraction) UnmarshalText(s []byte) error {
	digits, percent := strings.CutSuffix(strings.TrimSpace(string(s)), "%")
	n, err := yamlfile.ParseNumber(digits)
	switch {
	case err != nil || n < 0:
		return fmt.Errorf("%s is not a share; write it like 5%% or 0.05", yamlfile.Quote(string(s)))
	case percent:
		n /= 100
	case n > 1:
		return fmt.Errorf("%g has no unit; write %g%% if that is what you mean", n, n)
	}
	*v = fraction(n)
	return nil
}

func (v *word) UnmarshalText(s []byte) error {
	if *v = word(strings.TrimSpace(string(s))); *v == "" {
		return errors.New("the value is empty; give one, or leave it out")
	}
	return nil
}

func (v *path) DecodeNode(n yamlfile.Node) error {
	var written word
	if err := n.Decode(&written); err != nil {
		return err
	}
	if rest, ok := strings.CutPrefix(string(written), "~/"); ok {
		home, err := os.UserHomeDir()
		if err != nil {
			return n.Errorf("%w", err)
		}
		written = word(filepath.Join(home, rest))
	}
	absolute, err := filepath.Abs(n.Path(string(written)))
	*v = path(absolute)
	return err
}

func (v *program) DecodeNode(n yamlfile.Node) error {
	if err := n.Decode((*word)(v)); err != nil || isBareName(string(*v)) {
		return err
	}
	return n.Decode((*path)(v))
}

func isBareName(program string) bool { return filepath.Base(program) == program }

func (v *assertion) UnmarshalText(s []byte) error {
	*v = assertion(strings.TrimSpace(string(s)))
	_, err := analysis.ParseAssertion(string(*v))
	return err
}

func (v *shard) UnmarshalText(s []byte) error {
	index, count, _ := strings.Cut(string(s), "/")
	if readCount(&v.index, []byte(index), maxShards) != nil || readCount(&v.count, []byte(count), maxShards) != nil || v.index > v.count {
		return fmt.Errorf("%s is not a shard; write 1/4 for the first of four, up to 4/4 (at most %s shards)",
			yamlfile.Quote(string(s)), text.Number(maxShards))
	}
	return nil
}

// keyword is a value out of a fixed set, which the schema and completion offer.
type keyword interface{ choices() []string }

func (arms) choices() []string      { return []string{Pooled, PerCall, Chaos, PerCallChaos} }
func (policy) choices() []string    { return []string{"shared", "per-client", "per-call"} }
func (front) choices() []string     { return []string{HTTP, SSE} }
func (arrivals) choices() []string  { return []string{"constant", "poisson"} }
func (transport) choices() []string { return []string{HTTP, Stdio, SSE} }
func (protocol) choices() []string {
	return append([]string{auto}, mcpwire.Revisions()...)
}

const (
	auto            = "auto"
	sseRevision     = mcpwire.Oldest
	sessionRevision = mcpwire.NewestSession
)

func (v *policy) UnmarshalText(s []byte) error   { return readKeyword(v, "policy", s) }
func (v *front) UnmarshalText(s []byte) error    { return readKeyword(v, "transport", s) }
func (v *arrivals) UnmarshalText(s []byte) error { return readKeyword(v, "spacing", s) }
func (v *protocol) UnmarshalText(s []byte) error { return readKeyword(v, "revision", s) }

func (v *transport) UnmarshalText(s []byte) error {
	if _, err := yamlfile.Keyword("transport", string(s), "streamable-http"); err == nil {
		s = []byte(HTTP)
	}
	return readKeyword(v, "transport", s)
}

func readKeyword[K interface {
	~string
	keyword
}](into *K, what string, s []byte) error {
	name, err := yamlfile.Keyword(what, string(s), (*into).choices()...)
	*into = K(name)
	return err
}

func (v *arms) DecodeNode(n yamlfile.Node) error {
	for _, item := range n.Items() {
		list, err := item.Scalar()
		if err != nil {
			return err
		}
		for written := range strings.SplitSeq(list, ",") {
			arm, err := yamlfile.Keyword("arm", written, v.choices()...)
			if err != nil {
				return item.Errorf("%w", err)
			}
			if slices.Contains(*v, arm) {
				return item.Errorf("%s is named twice; name each arm once", arm)
			}
			*v = append(*v, arm)
		}
	}
	if len(*v) == 0 {
		return n.Errorf("no arm is named; choose from %s", strings.Join(v.choices(), ", "))
	}
	return nil
}

// given is any at[T].
type given interface {
	Given() bool
	Errorf(format string, args ...any) error
}

// refuse is an error at the first of the values that was given, or nil if none was.
func refuse(why string, values ...given) (err error) {
	for _, v := range values {
		if v.Given() {
			err = cmp.Or(err, v.Errorf("%s", why))
		}
	}
	return err
}

// byFlag reports whether the value came from the command line.
func byFlag[T any](v at[T]) bool { return v.Given() && !v.Node.InFile() }

// drop forgets a value from the file, which a flag has made pointless.
func drop[T any](v *at[T]) {
	if v.Node.InFile() {
		*v = at[T]{}
	}
}

// on treats a switch that is off as one that was not given.
func on(v at[bool]) at[bool] {
	if !v.Value {
		return at[bool]{}
	}
	return v
}

package scenario

import (
	"slices"
	"strings"
	"time"
)

const maxChurn = 1000

// churn is sessions a second, or 0 for none.
type churn float64

func (v *churn) UnmarshalText(s []byte) error {
	if s := strings.TrimSpace(string(s)); s == "0" || s == "none" {
		*v = 0
		return nil
	}
	return readPositive(v, strings.TrimSuffix(string(s), "/s"), minRate, maxChurn)
}

// sessions settles whether a soak churns them. A scenario file says for itself what its load is.
func (b *builder) sessions() error {
	d := b.document
	if b.verb != soak {
		return nil
	}
	first := b.Upstreams[0]
	asksForExpiry := d.SessionTTL.Given() && len(b.Journeys) == 0
	if !d.Churn.Given() && (asksForExpiry || !b.fromFile && len(first.Command) > 0 && first.URL != "") {
		b.Soak.Churn, b.Soak.ChosenChurn = usualChurn(b.length()), !asksForExpiry
	}
	speaks := func(transports ...string) bool {
		return slices.ContainsFunc(b.Upstreams, func(u Upstream) bool { return slices.Contains(transports, u.Transport) })
	}
	switch {
	case d.SessionTTL.Given() && !speaks(HTTP):
		return d.SessionTTL.Errorf("only streamable HTTP has sessions that outlive their connection; remove this")
	case b.Soak.Churn > 0 && !speaks(HTTP, SSE):
		return d.Churn.Errorf("a stdio server has one session for each process; remove this")
	case d.SessionTTL.Given() && b.Soak.Churn == 0 && !b.Journeys.Vanish():
		return d.SessionTTL.Errorf("nothing here abandons a session; give a journey vanish, or add --churn N")
	}
	return nil
}

// usualChurn is fast enough for a leak to show in a minute, and slows down so that a night's does not fill the machine.
func usualChurn(length time.Duration) float64 {
	return min(max(3000/max(length, time.Minute).Seconds(), 2), 50)
}

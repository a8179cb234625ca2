package results

// OwnLag is the most that the generator itself ran late at a percentile, in milliseconds, if that
// is a fair part of the latency there, and 0 otherwise. Timers are a millisecond or two late anywhere.
func (g *Generator) OwnLag(percentile, latencyMS float64) float64 {
	if g == nil {
		return 0
	}
	lag := g.LagP99MS
	switch {
	case percentile <= 50:
		lag = g.LagP50MS
	case percentile <= 90:
		lag = g.LagP90MS
	case percentile > 99.9:
		lag = max(lag, g.LagMaxMS)
	case percentile > 99:
		lag = max(lag, g.LagP999MS)
	}
	if lag <= 2 || lag < latencyMS/4 {
		return 0
	}
	return lag
}

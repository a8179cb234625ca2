package results

// OwnLag is how late the generator itself ran at a percentile, in milliseconds, if that
// is a fair part of the latency there, and 0 otherwise. Timers are a millisecond or two late anywhere.
func (g *Generator) OwnLag(percentile, latencyMS float64) float64 {
	if g == nil {
		return 0
	}
	lag := g.LagP99MS
	if percentile <= 50 {
		lag = g.LagP50MS
	} else if percentile <= 90 {
		lag = g.LagP90MS
	}
	if lag <= 2 || lag < latencyMS/4 {
		return 0
	}
	return lag
}

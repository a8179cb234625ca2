// Package audittest tests the audit verb against gateways whose defects are known.
//
// Each case runs with one seed. MCPQUAKE_SEEDS=20 runs it with twenty.
package audittest

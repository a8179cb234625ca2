// Package audittest tests the audit verb against gateways whose defects are known.
//
// Most of its tests replay recorded journals; see package recorded.
package audittest

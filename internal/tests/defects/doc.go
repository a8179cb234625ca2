// Package defects proves that every check of the client can fail, and that none
// fails a sound one. It is all tests, so no defective client can be linked into a command.
//
// Most of them replay recorded journals; see package recorded.
package defects

// Package defects proves that every check can fail, and that none fails a sound
// client. It is all tests, so no defective client can be linked into a command.
package defects

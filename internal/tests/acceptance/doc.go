// Package acceptance runs the whole program, as a user would, against servers
// that share no code with it. It holds only tests.
package acceptance

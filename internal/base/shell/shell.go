// Package shell writes, splits and runs command lines as this system's shell does: sh, or cmd on Windows.
package shell

import (
	"regexp"
	"strings"
)

// Join returns a line that the shell splits into the same words.
func Join(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = quote(word)
	}
	return strings.Join(quoted, " ")
}

var (
	plainInSh  = regexp.MustCompile(`^[\w@%+=:,./-]+$`)
	plainInCmd = regexp.MustCompile(`^[\w+=:,./\\-]+$`)
	// beforeQuote finds the backslashes that a Windows program would read as escapes.
	beforeQuote = regexp.MustCompile(`(\\*)("|$)`)
	cmdSpecial  = regexp.MustCompile(`["&|<>^()]`)
)

func quoteForSh(word string) string {
	if plainInSh.MatchString(word) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}

// quoteForCmd serves two readers: cmd, and then the program, which splits the line itself.
func quoteForCmd(word string) string {
	if plainInCmd.MatchString(word) {
		return word
	}
	// cmd expands a variable even in quotes. With each % outside them, the name between two has quotes in it, and is not set.
	pieces := []string{word}
	if strings.Count(word, "%") > 1 {
		pieces = strings.Split(word, "%")
	}
	for i, piece := range pieces {
		pieces[i] = quoteForProgram(piece)
	}
	quoted := strings.Join(pieces, "%")
	// To cmd every quote begins or ends a quotation, escaped or not.
	if strings.Contains(word, `"`) && strings.ContainsAny(word, "&|<>^") || strings.Count(word, `"`)%2 == 1 {
		return cmdSpecial.ReplaceAllString(quoted, "^$0")
	}
	return quoted
}

func quoteForProgram(word string) string {
	return `"` + beforeQuote.ReplaceAllStringFunc(word, func(run string) string {
		slashes, isQuote := strings.CutSuffix(run, `"`)
		if isQuote {
			return slashes + slashes + `\"`
		}
		return slashes + slashes
	}) + `"`
}

// A Line is a command that was written as one string.
type Line struct {
	// Env holds the assignments that it starts with, and Written the rest as it was typed.
	Env, Words []string
	Written    string
}

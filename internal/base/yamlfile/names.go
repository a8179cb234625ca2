package yamlfile

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/mcpquake/mcpquake/internal/base/text"
)

var separators = strings.NewReplacer("-", "", "_", "", " ", "")

// fold makes ca-cert, CA_CERT and caCert one name.
func fold(name string) string { return separators.Replace(strings.ToLower(strings.TrimSpace(name))) }

// Quote shows a user's text in a message, cut to a length that fits there.
func Quote(s string) string {
	const most = 60
	if runes := []rune(s); len(runes) > most {
		s = string(runes[:most]) + "…"
	}
	return strconv.Quote(s)
}

// Keyword returns the known name that word spells, in any letter case and with
// any separators. What is the noun for its error, such as "fault".
func Keyword(what, word string, known ...string) (string, error) {
	for _, name := range known {
		if fold(name) == fold(word) {
			return name, nil
		}
	}
	return "", Unknown(what, word, known)
}

// Unknown is the error for a word that is not one of known. It offers the
// nearest name, or all of them if none is near.
func Unknown(what, word string, known []string) error {
	if name := Nearest(word, known); name != "" {
		return fmt.Errorf("unknown %s %s; did you mean %s?", what, Quote(word), Quote(name))
	}
	return fmt.Errorf("unknown %s %s; use one of: %s", what, Quote(word), text.Line(strings.Join(known, ", "), 800))
}

// Nearest returns the known name that word may be a slip for, or "".
func Nearest(word string, known []string) string {
	word = fold(text.Line(word, 100))
	nearest, least := "", max(2, len(word)/3)+1
	for _, name := range known {
		distance := levenshtein.ComputeDistance(word, fold(name))
		if len(word) > 3 && (strings.HasPrefix(fold(name), word) || len(name) > 3 && strings.HasPrefix(word, fold(name))) {
			distance = min(distance, 2)
		}
		if distance < least && distance < len(word) {
			nearest, least = name, distance
		}
	}
	return nearest
}

package secret

import (
	"encoding/json"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// In returns the secrets that stand in a text under a secret name, in a URL, or in a well-known shape.
func In(text string) []string { return valuesAt(text, find(text)) }

// InCommand is In for the words of a command.
func InCommand(words []string) (values []string) {
	previous := ""
	for _, word := range words {
		values = append(values, valuesAt(word, inWord(previous, word))...)
		previous = word
	}
	return slices.Compact(values)
}

// InPair returns the secrets of a variable or a header.
func InPair(name, value string) []string {
	value = strings.TrimSpace(value)
	values := In(value)
	if InVariable(name, value) {
		values = append(values, value)
	}
	if slices.Contains(wordsOf(name), "cookie") {
		for cookie := range strings.SplitSeq(value, ";") {
			if _, content, _ := strings.Cut(cookie, "="); len(content) >= stem {
				values = append(values, content)
			}
		}
	}
	return values
}

// Inherited returns the secrets of our own environment. Most of it is not about
// the server, so a short value or a path does not count, whatever its name.
func Inherited() (values []string) {
	for _, pair := range os.Environ() {
		name, value, _ := strings.Cut(pair, "=")
		if len(value) >= stem && !strings.HasPrefix(name, "GIT_CONFIG_KEY") && (!filepath.IsAbs(value) || !strings.HasSuffix(name, "PWD")) {
			values = append(values, InPair(name, value)...)
		}
	}
	return values
}

// valuesAt gives each secret as written and as meant.
func valuesAt(text string, spans []span) (values []string) {
	for _, s := range spans {
		value := text[s.from:s.to]
		values = append(values, value)
		if decoded, err := url.PathUnescape(value); err == nil && decoded != value {
			values = append(values, decoded)
		}
		for strings.Contains(value, `\`) && json.Unmarshal([]byte(`"`+value+`"`), &value) == nil {
			values = append(values, value)
		}
	}
	return values
}

package secret

import (
	"regexp"
	"strings"
	"sync"
)

const telltales = `auth|token|key|secret|pass|cookie|credential`

var (
	secretName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?i)` + telltales) })
	// A flag, variable or header with such a name, then a value that is no path, flag, variable or placeholder.
	secretArgument = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(?i)((?:(?:^|[\s'"])--?[\w-]*(?:` + telltales + `)[\w-]*[= ]|(?:` + telltales + `)[\w-]*(?:=|: ?))` +
			`['"]?(?:Bearer |Basic )?)([^\s'"&{$./~-][^\s'"&]{7,})`)
	})
)

// Named reports whether a header or variable of that name is likely to hold a secret.
func Named(name string) bool { return secretName().MatchString(name) }

// InCommand returns the values on a command line that its flags' names mark as secret.
func InCommand(words []string) (values []string) {
	for _, match := range secretArgument().FindAllStringSubmatch(strings.Join(words, " "), -1) {
		values = append(values, match[2])
	}
	return values
}

// MaskCommand hides those values in a command line.
func MaskCommand(line string) string { return secretArgument().ReplaceAllString(line, "${1}***") }

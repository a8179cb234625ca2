package secret

import (
	"net/url"
	"os"
	"path/filepath"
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
	// The password in a URL of any scheme, unless it is a variable or a placeholder.
	urlPassword = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(://[^\s/:@]*:)([^\s/${][^\s/]*)@`) })
)

// Named reports whether a header or variable of that name is likely to hold a secret.
func Named(name string) bool { return secretName().MatchString(name) }

// InCommand returns the values on a command line that its flags' names mark as secret, and the passwords in its URLs.
func InCommand(words []string) (values []string) {
	line := strings.Join(words, " ")
	for _, match := range secretArgument().FindAllStringSubmatch(line, -1) {
		values = append(values, match[2])
	}
	return append(values, PasswordsIn(line)...)
}

// PasswordsIn returns those of the URLs in a text, as written and as meant.
func PasswordsIn(text string) (values []string) {
	for _, match := range urlPassword().FindAllStringSubmatch(text, -1) {
		values = append(values, match[2])
		if decoded, err := url.PathUnescape(match[2]); err == nil && decoded != match[2] {
			values = append(values, decoded)
		}
	}
	return values
}

// InEnvironment returns the secrets among K=V pairs. Most of an inherited environment is
// not about the server, so there a short value or a path does not count, whatever its name.
func InEnvironment(pairs []string, inherited bool) (values []string) {
	for _, pair := range pairs {
		name, value, _ := strings.Cut(pair, "=")
		if Named(name) && (!inherited || len(value) >= stem && !filepath.IsAbs(value) && !strings.HasPrefix(name, "GIT_")) {
			values = append(values, value)
		}
		values = append(values, PasswordsIn(value)...)
	}
	return values
}

// MaskCommand hides the secrets in a command line, also one that the shell put there from a variable.
func MaskCommand(line string) string {
	for _, value := range InEnvironment(os.Environ(), true) {
		if len(value) >= stem {
			line = strings.ReplaceAll(line, value, "***")
		}
	}
	return secretArgument().ReplaceAllString(urlPassword().ReplaceAllString(line, "${1}***@"), "${1}***")
}

package secret

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/mcpquake/mcpquake/internal/base/text"
)

var (
	telltales = strings.Fields(`auth authorization bearer cookie cookies credential credentials creds jwt key keys otp
		pass passcode pat pin pw pwd secrets sig signature webhook`)
	// endings mark a word also when it is run together with another, as in PGPASSWORD.
	endings = strings.Fields(`password passwd passphrase secret token apikey accesskey privatekey secretkey`)
	// descriptions end a name that only says something about a secret, as in secret_name.
	descriptions = strings.Fields(`algorithm audience cmd command count description dir disabled domain enabled endpoint env error expiry file format host issuer
		kind length lifetime limit method mode name path port prefix provider realm region required scheme scope scopes server size sock strategy timeout ttl
		type uri url user username var version`)
	// switches begin a name that turns something on or off, as in --no-auth.
	switches = strings.Fields(`allow disable enable has include is max min no require skip`)
	// ordinary words make the key or token after them an ordinary value, as in page_token.
	ordinary = strings.Fields(`cache continuation foreign group idempotency issue next object page pagination partition primary progress project public range row sort sync`)
	// settings are values, and words of a sentence about a flag, that are never secrets.
	settings = strings.Fields(`true false on off yes no none null undefined basic bearer digest oauth oauth2
		and argument flag for in is must not option or to was with`)

	// reference is a value that only stands for one: a variable, a placeholder or a mask.
	reference = text.Pattern(`^(\$[A-Z_0-9]+|\$\{[^{}]*\}|\$\(.*|\{\{[^{}]*\}\}|\{[a-z_]+(:[^{}"]*)?\}|<[\w -]+>|\*+|\[redacted\]?)$`)
	random    = text.Pattern(`^[\w+=-]{12,}$`)
)

// wordsOf splits a name at whatever is no letter, and before capitals.
func wordsOf(name string) (words []string) {
	for part := range strings.FieldsFuncSeq(name, func(r rune) bool { return !unicode.IsLetter(r) }) {
		letters, start := []rune(part), 0
		for i := 1; i < len(letters); i++ {
			beginsWord := unicode.IsLower(letters[i-1]) || i+1 < len(letters) && unicode.IsLower(letters[i+1])
			if unicode.IsUpper(letters[i]) && beginsWord {
				words, start = append(words, strings.ToLower(string(letters[start:i]))), i
			}
		}
		words = append(words, strings.ToLower(string(letters[start:])))
	}
	return words
}

// Named reports whether one of a name's words marks its value as secret.
func Named(name string) bool {
	words := wordsOf(name)
	if len(words) == 0 || slices.Contains(switches, words[0]) {
		return false
	}
	// Whoever has a webhook's URL can use it.
	if slices.Contains(descriptions, words[len(words)-1]) && !strings.HasSuffix(strings.Join(words, " "), "webhook url") {
		return false
	}
	for i, word := range words {
		if i > 0 && (word == "key" || word == "keys" || word == "token") && slices.Contains(ordinary, words[i-1]) {
			continue
		}
		if slices.Contains(telltales, word) || slices.ContainsFunc(endings, func(ending string) bool { return strings.HasSuffix(word, ending) }) {
			return true
		}
	}
	return false
}

// InVariable reports whether the value of a variable or a header is a secret, all of it.
func InVariable(name, value string) bool {
	return Named(name) && possible(value) || slices.Contains(wordsOf(name), "session") && looksRandom(value)
}

// InMember reports whether a string in data is a secret, all of it. There a plain "key" is more often a store's.
func InMember(name, value string) bool {
	plainKey := strings.EqualFold(name, "key") || strings.EqualFold(name, "keys")
	return Named(name) && possible(value) && (!plainKey || looksRandom(value))
}

func looksRandom(value string) bool { return hasDigit(value) && random().MatchString(value) }

func hasDigit(value string) bool { return strings.ContainsAny(value, "0123456789") }

// possible is false of a value that is no secret, whatever its name.
func possible(value string) bool {
	value = strings.TrimSpace(value[schemeOf(value):])
	return value != "" && !slices.Contains(settings, strings.ToLower(value)) && !reference().MatchString(value) && !isPath(value)
}

// isPath asks the disk, since one key in 64 begins with a slash.
func isPath(value string) bool {
	if strings.HasPrefix(value, "./") || strings.HasPrefix(value, "../") || strings.HasPrefix(value, "~/") {
		return true
	}
	// A server chose some of these, and a name such as \\host\share would reach for the network.
	if len(value) > 255 || strings.HasPrefix(filepath.ToSlash(value), "//") || !filepath.IsAbs(value) && filepath.Ext(value) == "" {
		return false
	}
	_, err := os.Stat(value)
	return err == nil
}

// schemeOf is the length of the "Bearer " or the like that a header's value begins with.
func schemeOf(value string) int {
	for _, scheme := range []string{"Bearer ", "Basic ", "Token ", "ApiKey "} {
		if len(value) >= len(scheme) && strings.EqualFold(value[:len(scheme)], scheme) {
			return len(scheme)
		}
	}
	return 0
}

package main

import (
	"fmt"
	"regexp"
	"strings"
)

// version is one version, as it was given and as each registry spells it.
type version struct{ given, npm, python string }

var (
	semantic   = regexp.MustCompile(`^v?((?:(?:0|[1-9]\d*)\.){2}(?:0|[1-9]\d*))(?:-([[:alnum:]]+(?:[.-][[:alnum:]]+)*))?$`)
	prerelease = regexp.MustCompile(`^(?:(a)lpha|(b)eta|(rc))\.?(0|[1-9]\d*)$`)
)

func parseVersion(given string) (version, error) {
	parts := semantic.FindStringSubmatch(given)
	if parts == nil {
		return version{}, fmt.Errorf("%q is no version that npm and PyPI take; write it like 1.2.3 or 1.2.3-rc.1", given)
	}
	v := version{given: given, npm: strings.TrimPrefix(given, "v"), python: parts[1]}
	if label := parts[2]; prerelease.MatchString(label) {
		v.python += prerelease.ReplaceAllString(label, "$1$2$3$4")
	} else if label != "" {
		// Python has no name for it. This installs from a file, and PyPI refuses it.
		v.python += ".dev0+" + strings.ToLower(strings.ReplaceAll(label, "-", "."))
	}
	return v, nil
}

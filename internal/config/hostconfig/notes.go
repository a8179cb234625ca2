package hostconfig

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/mcpquake/mcpquake/internal/base/yamlfile"
)

// harmless keys are about what the host shows to its model or its user. Codex's
// env_vars is here because a server gets our whole environment anyway.
var harmless = strings.Fields(`description source gallery version trust required tools autoapprove alwaysallow
	includetools excludetools disabledtools enabled_tools disabled_tools env_vars`)

// remedies say what stands in for a key, by a part of its name.
var remedies = [][2]string{
	{"startup_timeout", "; use --start-timeout"},
	{"timeout", "; use --timeout"},
	{"oauth", "; use --client-id, --token-env or --token-cmd"},
	{"helper", "; use --header or --token-cmd"},
}

// unhonoured names each key that is set, and neither honoured nor harmless.
func unhonoured(raw json.RawMessage) (notes []string) {
	known := slices.Clone(harmless)
	for field := range reflect.TypeFor[entry]().Fields() {
		known = append(known, cmp.Or(field.Tag.Get("json"), strings.ToLower(field.Name)))
	}
	var keys map[string]any
	_ = json.Unmarshal(raw, &keys) // It has been read as an entry.
	for _, key := range slices.Sorted(maps.Keys(keys)) {
		switch name, value := strings.ToLower(key), keys[key]; {
		case name == "enabled" && value == false, name == "disabled" && value == true:
			notes = append(notes, "it is switched off in the host, and is used all the same")
		case name == "env":
			notes = append(notes, unremoved(value)...)
		case name != "enabled" && value != false && value != nil && !slices.Contains(known, name):
			note := yamlfile.Quote(key) + " is not honoured"
			if i := slices.IndexFunc(remedies, func(r [2]string) bool { return strings.Contains(name, r[0]) }); i >= 0 {
				note += remedies[i][1]
			}
			notes = append(notes, note)
		}
	}
	return notes
}

// unremoved names the variables that are null, which in VS Code removes them.
func unremoved(env any) (notes []string) {
	values, _ := env.(map[string]any)
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if values[name] == nil {
			notes = append(notes, fmt.Sprintf("the variable %s is made empty, not removed", yamlfile.Quote(name)))
		}
	}
	return notes
}

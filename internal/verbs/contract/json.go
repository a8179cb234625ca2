package contract

import (
	"slices"
	"strconv"
	"strings"

	"github.com/mcpquake/mcpquake/internal/base/content"
)

// decode and encode are for JSON whose numbers must stay exact.
func decode[T ~string | ~[]byte](raw T) any { return content.Decode(raw) }
func encode(value any) []byte               { return content.Encode(value) }

// leaves flattens a value to its paths, such as "error.code", and the JSON at
// each. Equal values have equal leaves, however their numbers are written. A list
// of scalars under one of the unordered keys is one leaf, sorted.
func leaves(value any, unordered ...string) map[string]string {
	flat := map[string]string{}
	var walk func(path, key string, value any)
	walk = func(path, key string, value any) {
		below := func(key string) string { return strings.TrimPrefix(path+"."+key, ".") }
		object, _ := value.(map[string]any)
		list, _ := value.([]any)
		switch {
		case len(object) > 0:
			for key, member := range object {
				walk(below(key), key, member)
			}
		case len(list) > 0 && slices.Contains(unordered, key):
			items := make([]string, len(list))
			for i, item := range list {
				items[i] = content.Canonical(item)
			}
			slices.Sort(items)
			flat[path] = "[" + strings.Join(items, ",") + "]"
		case len(list) > 0:
			for i, item := range list {
				walk(below(strconv.Itoa(i)), "", item)
			}
		default:
			flat[path] = content.Canonical(value)
		}
	}
	walk("", "", value)
	return flat
}

package contract

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// decode reads JSON and keeps its numbers exact. It gives nil for anything else.
func decode[T ~string | ~[]byte](raw T) (value any) {
	decoder := json.NewDecoder(strings.NewReader(string(raw)))
	decoder.UseNumber()
	if decoder.Decode(&value) != nil {
		return nil
	}
	return value
}

// encode is for values that came from JSON, and so cannot fail.
func encode(value any) []byte {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		panic(fmt.Sprintf("encode %T: %v", value, err))
	}
	return bytes.TrimSpace(out.Bytes())
}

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
				items[i] = canonical(item)
			}
			slices.Sort(items)
			flat[path] = "[" + strings.Join(items, ",") + "]"
		case len(list) > 0:
			for i, item := range list {
				walk(below(strconv.Itoa(i)), "", item)
			}
		default:
			flat[path] = canonical(value)
		}
	}
	walk("", "", value)
	return flat
}

// canonical writes 1.0 and 1e0 as 1, and leaves whole numbers every digit.
func canonical(value any) string {
	if number, ok := value.(json.Number); ok && strings.ContainsAny(number.String(), ".eE") {
		if f, err := number.Float64(); err == nil {
			value = f
		}
	}
	return string(encode(value))
}

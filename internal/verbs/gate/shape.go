package gate

import (
	"strconv"

	"github.com/tidwall/gjson"

	"github.com/mcpquake/mcpquake/analysis/ab"
	"github.com/mcpquake/mcpquake/internal/base/content"
	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/internal/engine/driver"
)

// A shape leaves out what lies beyond these.
const (
	mostTraits = 500
	deepest    = 12
)

// shapeOf keeps the names in a reply, and none of its values.
func shapeOf(reply driver.Reply) ab.Shape {
	if reply.Result == "" {
		return ab.Shape{{Path: "reply", Kind: "JSON-RPC error " + strconv.Itoa(reply.Code)}: 0}
	}
	result, outcome := gjson.Parse(reply.Result), "a success"
	if result.Get("isError").Bool() {
		outcome = "a tool's error"
	}
	shape := ab.Shape{{Path: "reply", Kind: outcome}: 0}
	for _, part := range result.Get("content").Array() {
		if kind := part.Get("type").Str; kind != "text" {
			shape[ab.Trait{Path: "reply." + text.Line(kind, 40), Kind: "a part"}] += len(part.Raw)
		}
	}
	addTraits(shape, "reply.content", gjson.Parse(content.Of(reply.Method, result).JSON), 0)
	return shape
}

func addTraits(shape ab.Shape, path string, value gjson.Result, depth int) {
	trait, size := ab.Trait{Path: path, Kind: "null"}, 0
	switch {
	case len(shape) >= mostTraits || depth > deepest:
		return
	case value.IsArray():
		items := value.Array()
		trait.Kind, size = "a list", len(items)
		for _, item := range items {
			addTraits(shape, path+"[]", item, depth+1)
		}
	case value.IsObject():
		trait.Kind = "an object"
		value.ForEach(func(key, member gjson.Result) bool {
			addTraits(shape, path+"."+text.Line(key.Str, 80), member, depth+1)
			return true
		})
	case value.Type == gjson.String:
		trait.Kind, size = "text", len(value.Str)
	case value.Type == gjson.Number:
		trait.Kind = "a number"
	case value.IsBool():
		trait.Kind = "true or false"
	}
	shape[trait] = max(shape[trait], size)
}

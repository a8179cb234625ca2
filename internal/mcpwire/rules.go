package mcpwire

import (
	"strings"

	"github.com/tidwall/gjson"
)

// These rules say what the specification of each revision requires of a server's messages. Unless
// one is marked forgiven, the official TypeScript client refuses a message that breaks it.

var (
	integer = narrowed(number, "a whole number", func(v *value) bool { return v.Num == float64(v.Int()) })
	base64  = narrowed(words, "Base64", func(v *value) bool {
		return strings.Trim(v.Str, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/= \t\r\n") == ""
	})
	role = oneOf("user", "assistant")

	// named is what tools, resources and prompts have in common.
	named    = object(must("name", words), may("title", words), may("description", words))
	resource = all(named, must("uri", words), may("mimeType", words))
	prompt   = all(named, may("arguments", list(object(must("name", words), may("description", words), may("required", boolean)))))

	objectSchema = object(must("type", oneOf("object")), until(NewestSession, all(may("properties", object(each(anyObject))), may("required", list(words)))))
	tool         = all(named, must("inputSchema", objectSchema), may("outputSchema", all(anyObject, until(NewestSession, objectSchema))),
		may("annotations", object(may("title", words), may("readOnlyHint", boolean), may("destructiveHint", boolean), may("idempotentHint", boolean), may("openWorldHint", boolean))))

	contents = object(must("uri", words), may("mimeType", words), when(having("blob", true), must("blob", base64)), when(having("blob", false), must("text", words)))
	media    = all(must("data", base64), must("mimeType", words))
	block    = object(must("type", oneOf("text", "image", "audio", "resource", "resource_link")),
		typed("text", must("text", words)), typed("image", media), typed("resource", must("resource", contents)),
		typed("audio", all(media, until(Oldest, tooEarly))), typed("resource_link", all(resource, until(Batching, tooEarly))),
		may("annotations", object(may("audience", list(role)), may("priority", narrowed(number, "from 0 to 1", func(v *value) bool { return v.Num >= 0 && v.Num <= 1 })))))

	changing     = object(may("listChanged", boolean))
	capabilities = object(may("tools", changing), may("prompts", changing), may("resources", all(changing, may("subscribe", boolean))),
		may("logging", anyObject), may("completions", anyObject), may("experimental", anyObject))

	complete  = since(Modern, must("resultType", words))
	cacheable = since(Modern, all(must("ttlMs", narrowed(integer, "0 or more", func(v *value) bool { return v.Num >= 0 })), must("cacheScope", oneOf("public", "private"))))
)

func having(name string, has bool) func(*value, string) bool {
	return func(v *value, _ string) bool { return v.member(name).Exists() == has }
}

func typed(name string, s shape) shape {
	return when(func(v *value, _ string) bool { return v.member("type").Str == name }, s)
}

func tooEarly(*value, string) *flaw {
	return &flaw{problem: "has a type that only later revisions know", forgiven: true}
}

func page(member string, item shape) shape {
	return all(complete, must(member, list(item)), may("nextCursor", words), cacheable)
}

// results has the shape of each method's final result.
var results = map[string]shape{
	"initialize": all(must("protocolVersion", words), must("capabilities", capabilities),
		must("serverInfo", object(must("name", words), must("version", words))), may("instructions", words)),
	"server/discover":          all(must("capabilities", capabilities), may("instructions", words), forgiven(all(complete, cacheable))),
	"tools/list":               page("tools", tool),
	"resources/list":           page("resources", resource),
	"resources/templates/list": page("resourceTemplates", all(named, must("uriTemplate", words))),
	"prompts/list":             page("prompts", prompt),
	"resources/read":           all(complete, must("contents", list(contents)), cacheable),
	"prompts/get":              all(complete, must("messages", list(object(must("role", role), must("content", block)))), may("description", words)),
	"tools/call": all(complete, since(Modern, must("content", present)), forgiven(must("content", present)), may("content", list(block)),
		may("isError", boolean), until(NewestSession, may("structuredContent", anyObject))),
}

// notifications has the shape of their params. A client drops one that it cannot read, and goes on.
var notifications = map[string]shape{
	"notifications/progress":          object(must("progressToken", present), must("progress", number), may("total", number), may("message", words)),
	"notifications/message":           object(must("level", oneOf("debug", "info", "notice", "warning", "error", "critical", "alert", "emergency")), must("data", present)),
	"notifications/resources/updated": object(must("uri", words)),
}

var (
	version = must("jsonrpc", oneOf("2.0"))
	reply   = all(version, may("result", object(may("_meta", anyObject))), may("error", object(must("code", integer), must("message", words))),
		when(having("error", false), must("result", present)), when(having("result", true), may("error", beside)))
)

func beside(*value, string) *flaw { return &flaw{problem: "stands beside a result"} }

// inspect judges a message of the server's own, or its reply to a request for the method answers.
func inspect(message *value, answers, revision string) *flaw {
	if answers == "" {
		found := forgiven(version)(message, revision)
		if params := notifications[message.member("method").Str]; params != nil {
			found = worse(found, forgiven(must("params", params))(message, revision))
		}
		return found
	}
	found, result := reply(message, revision), message.member("result")
	// A question, a task or an extension's result has a shape of its own.
	unfinished := result.member("resultType").Type == gjson.String && result.member("resultType").Str != "complete"
	// So has the answer of a server that does not speak the revision which it was asked about.
	declined := answers == "server/discover" && !strings.Contains(result.member("supportedVersions").Raw, Modern)
	if final := results[answers]; final != nil && result.IsObject() && !unfinished && !declined {
		found = worse(found, final(result, revision).under(".result"))
	}
	return found
}

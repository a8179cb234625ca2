package probe

import (
	"errors"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/tidwall/gjson"

	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/internal/base/toolschema"
	"github.com/mcpquake/mcpquake/internal/engine/bare"
	"github.com/mcpquake/mcpquake/results/journal"
)

// outputSchemas records what a validator says, so that no result has to be kept in the journal.
func outputSchemas(a *attempt) error {
	tried := false
	validated := func(sent string, err error) {
		tried = true
		answer := bare.Answer{Outcome: journal.OK}
		if err != nil {
			answer = bare.Answer{Outcome: journal.Errored, Text: err.Error()}
		}
		a.note(journal.Trial, sent, answer)
	}
	var called *jsonschema.Schema
	for _, tool := range a.player.Tools {
		declared, name := tool.Get("outputSchema"), tool.Get("name").Str
		if declared.Type == gjson.Null {
			continue
		}
		schema, err := toolschema.Compile([]byte(declared.Raw))
		// A schema that refers to another document may well be valid.
		if _, elsewhere := errors.AsType[*jsonschema.LoadURLError](err); elsewhere {
			continue
		}
		if err == nil && a.revision != bare.Modern && declared.Get("type").Str != "object" {
			err = errors.New(`an outputSchema without "type": "object" at its root: ` + text.Line(declared.Raw, 80))
		}
		if validated("tools/list, which has the tool "+text.Line(name, 60), err); err == nil && name == a.Call.Tool {
			called = schema
		}
	}
	if called == nil || a.Usual == 0 {
		if !tried {
			return cannot{why: "no tool has an outputSchema"}
		}
		return nil
	}
	answer, shown := a.run.Call(a.session(), stepOf(a.Call)), "tools/call "+text.Line(a.Scrub(a.Call.String()), 120)
	if !answer.OK() {
		return nil
	}
	content, err := jsonschema.UnmarshalJSON(strings.NewReader(answer.Result.Get("structuredContent").Raw))
	if err != nil {
		err = errors.New("a result with no structuredContent, though the tool has an outputSchema")
	} else {
		err = called.Validate(content)
	}
	validated(shown, err)
	a.note(journal.Called, shown, answer)
	return nil
}

package driver

import (
	"bytes"
	"slices"
	"sort"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/internal/marker"
	"github.com/mcpquake/mcpquake/pool"
)

const (
	placeholder = "{{id}}"
	// markerMember carries a call's marker in _meta.
	markerMember = `"com.github.mcpquake/call":"` + placeholder + `"`
)

// operation is a request that is encoded once, and cut where each call's marker goes.
type operation struct {
	upstream int
	// figures is its index among the labels.
	figures int
	request pool.Request
	pieces  [][]byte
	// below is the sum of the weights up to and including this one, as a share of all.
	below float64
}

// labels names the operations that have figures of their own.
type labels []string

// maxLabels bounds memory, as each takes a histogram of 190 kB.
const maxLabels = 200

func (l *labels) index(label string) int {
	if len(*l) >= maxLabels && !slices.Contains(*l, label) {
		label = "(others)"
	}
	if !slices.Contains(*l, label) {
		*l = append(*l, label)
	}
	return slices.Index(*l, label)
}

// prepare encodes the mix. An observed call with no {{id}} of its own carries its marker in _meta.
func prepare(mix []scenario.Operation, observed bool) (prepared []operation, names labels) {
	var total, sum float64
	for _, op := range mix {
		total += op.Weight
	}
	for _, op := range mix {
		method, params := op.Request()
		if observed && !strings.Contains(params, placeholder) {
			params = withMeta(params, markerMember)
		}
		sum += op.Weight
		prepared = append(prepared, operation{op.Upstream, names.index(op.Label()), pool.Request{Method: method, Name: op.Tool, Idempotent: op.Idempotent},
			bytes.Split([]byte(params), []byte(placeholder)), sum / total})
	}
	return prepared, names
}

// pick is the same for the same seed, whichever goroutine makes the call.
func pick(mix []operation, call, seed int64) *operation {
	if len(mix) == 1 {
		return &mix[0]
	}
	draw := marker.Draw(call, seed)
	return &mix[sort.Search(len(mix)-1, func(i int) bool { return draw < mix[i].below })]
}

func (op *operation) params(buf []byte, prefix marker.Prefix, call int64) []byte {
	buf = append(buf, op.pieces[0]...)
	for _, piece := range op.pieces[1:] {
		buf = append(prefix.Append(buf, call), piece...)
	}
	return buf
}

// withMeta adds a member to the _meta of params, and puts that first.
func withMeta(params, member string) string {
	meta, rest := []string{member}, []string{""}
	gjson.Parse(params).ForEach(func(key, value gjson.Result) bool {
		if key.Str != "_meta" {
			rest = append(rest, key.Raw+":"+value.Raw)
		} else if value.IsObject() && value.Raw != "{}" {
			meta = append(meta, value.Raw[1:len(value.Raw)-1])
		}
		return true
	})
	return `{"_meta":{` + strings.Join(meta, ",") + "}" + strings.Join(rest, ",") + "}"
}

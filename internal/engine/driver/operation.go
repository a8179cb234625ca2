package driver

import (
	"bytes"
	"cmp"
	"encoding/json"
	"sort"

	"github.com/mcpquake/mcpquake/internal/base/marker"
	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/pool"
)

const placeholder = "{{id}}"

// operation is a request that is encoded once, and cut where each call's marker goes.
type operation struct {
	upstream int
	request  pool.Request
	pieces   [][]byte
	// below is the sum of the weights up to and including this one, as a share of all.
	below float64
}

// prepare encodes the mix. An observed call with no {{id}} of its own carries its marker in _meta.
func prepare(mix []scenario.Operation, observed bool) []operation {
	var total, sum float64
	for _, op := range mix {
		total += op.Weight
	}
	var prepared []operation
	for _, op := range mix {
		request := pool.Request{Method: "tools/call", Name: op.Tool, Idempotent: op.Idempotent}
		params := `{"name":` + quoted(op.Tool) + `,"arguments":` + cmp.Or(string(op.Args), "{}")
		if op.Resource != "" {
			request.Method, request.Name = "resources/read", ""
			params = `{"uri":` + quoted(op.Resource)
		}
		if observed && !bytes.Contains([]byte(params), []byte(placeholder)) {
			params += `,"_meta":{"com.github.mcpquake/call":"` + placeholder + `"}`
		}
		sum += op.Weight
		prepared = append(prepared, operation{op.Upstream, request, bytes.Split([]byte(params+"}"), []byte(placeholder)), sum / total})
	}
	return prepared
}

func quoted(s string) string {
	encoded, _ := json.Marshal(s)
	return string(encoded)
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

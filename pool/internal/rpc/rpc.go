// Package rpc writes JSON-RPC messages by appending, and scans them without building them.
package rpc

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"
	"unsafe"

	"github.com/tidwall/gjson"
)

// Error codes of JSON-RPC and of MCP.
const (
	CodeMethodNotFound     = -32601
	CodeInvalidParams      = -32602
	CodeInternal           = -32603
	CodeHeaderMismatch     = -32020
	CodeMissingCapability  = -32021
	CodeUnsupportedVersion = -32022
)

var lastID atomic.Int64

// NextID returns a request id that is unique in this process, so that no reply
// can be mistaken for that of another session or user.
func NextID() int64 { return firstID + lastID.Add(1) }

// firstID is far from where other clients count, so that a proxy which confuses
// our ids with its own is not right by luck.
const firstID = 1_000_000

// Error is the error member of a reply.
type Error struct {
	Code    int             `json:"code"`
	Message string          `json:"message"`
	Data    json.RawMessage `json:"data,omitempty"`
}

func (e *Error) Error() string { return fmt.Sprintf("JSON-RPC error %d: %s", e.Code, e.Message) }

// Message holds the members of one message, all but Method as raw JSON. They
// point into the scanned bytes: clone whatever must outlive those.
type Message struct{ ID, Method, Params, Result, Error string }

// View returns data as a string that shares its memory, for gjson to scan.
func View(data []byte) string { return unsafe.String(unsafe.SliceData(data), len(data)) }

// Each calls f for the message in data, or for each one of a batch. It skips
// whatever is not JSON-RPC, and reports whether anything was.
func Each(data []byte, f func(Message)) (found bool) {
	if !valid(data) {
		return false
	}
	value := gjson.Parse(View(data))
	if !value.IsArray() {
		return scan(value, f)
	}
	value.ForEach(func(_, item gjson.Result) bool {
		found = scan(item, f) || found
		return true
	})
	return found
}

// valid checks the syntax of data. gjson is the faster, but it recurses without
// limit, so whatever could nest deeply enough to overflow the stack goes to
// encoding/json, which stops at 10,000 levels.
func valid(data []byte) bool {
	const safeDepth = 64 << 10
	if len(data) > safeDepth && bytes.Count(data, []byte("["))+bytes.Count(data, []byte("{")) > safeDepth {
		return json.Valid(data)
	}
	return gjson.ValidBytes(data)
}

func scan(object gjson.Result, f func(Message)) bool {
	var m Message
	marked := false
	object.ForEach(func(key, value gjson.Result) bool {
		switch key.Str {
		case "jsonrpc":
			marked = true
		case "result":
			m.Result = value.Raw
		case "method":
			m.Method = value.Str
		case "params":
			m.Params = value.Raw
		case "id":
			if value.Type != gjson.Null {
				m.ID = value.Raw
			}
		case "error":
			if value.Type != gjson.Null {
				m.Error = value.Raw
			}
		}
		return true
	})
	if !marked || m.Method == "" && m.Result == "" && m.Error == "" {
		return false
	}
	f(m)
	return true
}

// Number returns the id if it is an integer, as all of ours are, and otherwise 0.
// JSON has one kind of number, so a server may write 7 as 7.0 or 7e0.
func (m Message) Number() int64 {
	if n, err := strconv.ParseInt(m.ID, 10, 64); err == nil {
		return n
	}
	if n, err := strconv.ParseFloat(m.ID, 64); err == nil && n == float64(int64(n)) {
		return int64(n)
	}
	return 0
}

// Outcome appends a reply's result to buf, or returns its *Error.
func (m Message) Outcome(buf []byte) ([]byte, error) {
	if m.Error != "" {
		return buf, ParseError(m.Error)
	}
	return append(buf, m.Result...), nil
}

// ParseError copies an error member, however loosely the server wrote it.
func ParseError(raw string) *Error {
	value := gjson.Parse(strings.Clone(raw))
	if !value.IsObject() {
		return &Error{Message: value.String()}
	}
	e := &Error{Code: int(value.Get("code").Int()), Message: value.Get("message").String()}
	if data := value.Get("data"); data.Exists() {
		e.Data = json.RawMessage(data.Raw)
	}
	return e
}

// IsObject reports whether data is one well-formed JSON object.
func IsObject(data []byte) bool {
	return valid(data) && bytes.TrimSpace(data)[0] == '{'
}

// AppendRequest appends a request on one line, or a notification if id is 0.
// The method needs no escaping, params is an object or empty, and meta holds
// members, without braces, to add to its "_meta".
func AppendRequest(dst []byte, id int64, method string, params, meta []byte) []byte {
	dst = append(dst, `{"jsonrpc":"2.0",`...)
	if id != 0 {
		dst = append(strconv.AppendInt(append(dst, `"id":`...), id, 10), ',')
	}
	dst = append(append(append(dst, `"method":"`...), method...), '"')
	if len(params)+len(meta) > 0 {
		dst = append(dst, `,"params":`...)
		start := len(dst)
		dst = appendParams(dst, bytes.TrimSpace(params), meta)
		flatten(dst[start:])
	}
	return append(dst, '}')
}

func appendParams(dst, params, meta []byte) []byte {
	if len(meta) == 0 {
		return append(dst, params...)
	}
	own := gjson.Get(View(params), "_meta")
	if !own.Exists() {
		dst = append(append(append(dst, `{"_meta":{`...), meta...), '}')
		return appendRest(dst, View(params))
	}
	dst = append(append(append(dst, params[:own.Index]...), '{'), meta...)
	return append(appendRest(dst, own.Raw), params[own.Index+len(own.Raw):]...)
}

// appendRest ends an open, non-empty object with the members of another.
func appendRest(dst []byte, object string) []byte {
	members, ok := strings.CutPrefix(object, "{")
	if !ok || strings.TrimSpace(members) == "}" {
		return append(dst, '}')
	}
	return append(append(dst, ','), members...)
}

// flatten blanks line breaks, which in valid JSON can only be white space.
func flatten(data []byte) {
	if bytes.IndexByte(data, '\n') < 0 && bytes.IndexByte(data, '\r') < 0 {
		return
	}
	for i, b := range data {
		if b == '\n' || b == '\r' {
			data[i] = ' '
		}
	}
}

// Cancellation is the notification that withdraws a request.
func Cancellation(id int64) []byte {
	return AppendRequest(nil, 0, "notifications/cancelled", fmt.Appendf(nil, `{"requestId":%d}`, id), nil)
}

// Reply answers the request with the raw id; member is "result" or "error".
func Reply(id, member string, value []byte) []byte {
	return fmt.Appendf(nil, `{"jsonrpc":"2.0","id":%s,"%s":%s}`, id, member, value)
}

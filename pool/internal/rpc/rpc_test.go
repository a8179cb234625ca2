package rpc

import (
	"bytes"
	"strings"
	"testing"
)

func TestMetaIsSplicedIntoAnyParams(t *testing.T) {
	for params, want := range map[string]string{
		``:                            `{"_meta":{"m":1}}`,
		` { } `:                       `{"_meta":{"m":1}}`,
		"{\"a\":\n\"_meta\"}":         `{"_meta":{"m":1},"a": "_meta"}`,
		`{"a":{"_meta":{}}}`:          `{"_meta":{"m":1},"a":{"_meta":{}}}`,
		`{"a":1,"_meta": {"b":2}}`:    `{"a":1,"_meta": {"m":1,"b":2}}`,
		`{"_meta":{ },"a":1}`:         `{"_meta":{"m":1},"a":1}`,
		`{"a":1,"_meta":null,"b":[]}`: `{"a":1,"_meta":{"m":1},"b":[]}`,
	} {
		want = `{"jsonrpc":"2.0","id":7,"method":"x","params":` + want + `}`
		if got := string(AppendRequest(nil, 7, "x", []byte(params), []byte(`"m":1`))); got != want {
			t.Errorf("%q gave %s, want %s", params, got, want)
		}
	}
}

func TestEndlessNestingIsSkippedAndBreadthIsNot(t *testing.T) {
	Each(bytes.Repeat([]byte("["), 32<<20), func(Message) { t.Error("found a message") })
	found := false
	Each([]byte(`{"jsonrpc":"2.0","id":1,"result":[`+strings.Repeat("{},", 100000)+`1]}`), func(Message) { found = true })
	if !found {
		t.Error("a wide reply was skipped")
	}
}

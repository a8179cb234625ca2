// Package mcpwire holds what everything that speaks or watches MCP must agree on:
// revisions, headers, event streams, paging, redirects and TLS. The pool does not
// use it, since a judge should not share its subject's mistakes.
package mcpwire

import (
	"bytes"

	"github.com/tidwall/gjson"
)

// The revisions, which sort as strings.
const (
	// Oldest has the HTTP+SSE transport.
	Oldest = "2024-11-05"
	// Batching is the only one that allows JSON-RPC batches.
	Batching = "2025-03-26"
	// Structured brought structured results, and protected resource metadata.
	Structured = "2025-06-18"
	// NewestSession is the last with a handshake and sessions.
	NewestSession = "2025-11-25"
	// Modern is the first without them.
	Modern = "2026-07-28"
)

// Revisions lists them, the oldest first.
func Revisions() []string { return []string{Oldest, Batching, Structured, NewestSession, Modern} }

// Codes of JSON-RPC errors.
const (
	MethodNotFound     = -32601
	InvalidParams      = -32602
	HeaderMismatch     = -32020
	MissingCapability  = -32021
	UnsupportedVersion = -32022
)

// MetaPrefix opens the protocol's own keys in "_meta".
const MetaPrefix = "io.modelcontextprotocol/"

// ServerInfo finds the server's name and version in the result of initialize or server/discover.
func ServerInfo(greeting gjson.Result) gjson.Result {
	if about := greeting.Get("serverInfo"); about.Exists() {
		return about
	}
	return greeting.Get("_meta." + gjson.Escape(MetaPrefix+"serverInfo"))
}

// Messages lends each the JSON-RPC message in data, or those of a batch.
func Messages(data []byte, each func(message []byte)) {
	if IsBatch(data) {
		for _, member := range gjson.ParseBytes(data).Array() {
			each([]byte(member.Raw))
		}
	} else if data = bytes.TrimSpace(data); len(data) > 0 {
		each(data)
	}
}

// IsBatch reports whether data is a JSON array.
func IsBatch(data []byte) bool { return bytes.HasPrefix(bytes.TrimSpace(data), []byte("[")) }

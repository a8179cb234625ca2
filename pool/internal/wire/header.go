package wire

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/mcpquake/mcpquake/pool/internal/httpx"
)

// Header is the checked headers of a server, a user or a call.
type Header struct {
	Fields []httpx.Field
	// Authorization is for a user without a token, and Cookie goes before the jar's.
	Authorization, Cookie, Host string
	// Secrets holds the values to keep out of errors.
	Secrets []string
	// Reserved names a header that was left out, because the transport decides it.
	Reserved string
}

// ParseHeader's errors quote no secret.
func ParseHeader(header http.Header) (h Header, _ error) {
	for _, key := range slices.Sorted(maps.Keys(header)) {
		if !httpx.ValidName(key) {
			return h, errors.New("a header name is empty or has a character that HTTP forbids")
		}
		name := http.CanonicalHeaderKey(key)
		for _, value := range header[key] {
			if value = strings.TrimSpace(value); !httpx.ValidValue(value) {
				return h, fmt.Errorf("the value of header %s has a character that HTTP forbids", name)
			}
			h.add(name, value)
		}
	}
	return h, nil
}

func (h *Header) add(name, value string) {
	switch name {
	case "Accept", "Connection", "Content-Length", "Content-Type", "Transfer-Encoding",
		"Last-Event-Id", "Mcp-Method", "Mcp-Name", "Mcp-Protocol-Version", "Mcp-Session-Id":
		h.Reserved = name
	case "Host":
		h.Host = value
	case "Accept-Encoding":
		h.Fields = append(h.Fields, httpx.Field{Name: name, Value: cmp.Or(httpx.Readable(value), "identity")})
	case "User-Agent":
		h.Fields = append(h.Fields, httpx.Field{Name: name, Value: value})
	case "Authorization":
		h.Authorization, h.Secrets = value, append(h.Secrets, value)
	case "Cookie":
		h.Cookie, h.Secrets = joinCookies(h.Cookie, value), append(h.Secrets, cookieValues(value)...)
	default:
		h.Fields, h.Secrets = append(h.Fields, httpx.Field{Name: name, Value: value}), append(h.Secrets, value)
	}
}

// with returns h with the headers of own in place of those of the same name.
func (h *Header) with(own *Header) *Header {
	if own == nil {
		return h
	}
	return &Header{
		Fields:        override(slices.Clone(h.Fields), own.Fields),
		Authorization: cmp.Or(own.Authorization, h.Authorization), Cookie: cmp.Or(own.Cookie, h.Cookie),
		Secrets: slices.Concat(own.Secrets, h.Secrets),
	}
}

// override changes fields in place.
func override(fields, own []httpx.Field) []httpx.Field {
	for _, f := range own {
		fields = slices.DeleteFunc(fields, func(old httpx.Field) bool { return strings.EqualFold(old.Name, f.Name) })
	}
	return append(fields, own...)
}

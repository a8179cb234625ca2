package mcpwire

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"mime"
	"net/http"
	"net/url"
	"os"
	"strings"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/tidwall/gjson"
	"golang.org/x/net/http/httpguts"
)

// Names of headers, and the media type of an event stream.
const (
	SessionHeader   = "Mcp-Session-Id"
	RevisionHeader  = "Mcp-Protocol-Version"
	LastEventHeader = "Last-Event-Id"
	EventStream     = "text/event-stream"
)

// IsEventStream reports whether a response's header announces one.
func IsEventStream(header http.Header) bool {
	kind, _, _ := mime.ParseMediaType(header.Get("Content-Type"))
	return kind == EventStream
}

// Mirrored returns the headers in which 2026-07-28 repeats a request: its method, the name
// of what it is about, and the arguments that a tool's input schema marks with x-mcp-header.
func Mirrored(method string, params gjson.Result, schema string) http.Header {
	header := http.Header{mcp.HeaderMethod: {method}}
	if name := params.Get(nameMembers[method]); nameMembers[method] != "" && name.Type == gjson.String {
		value, _ := mcp.EncodeHeaderValue(name.Str)
		header.Set(mcp.HeaderName, value)
	}
	if strings.Contains(schema, "x-mcp-header") {
		tool := &mcp.Tool{RawInputSchema: json.RawMessage(schema)}
		for name, value := range mcp.GenerateParamHeaders(tool, json.RawMessage(params.Raw)) {
			// A name that HTTP forbids would keep the request from leaving at all.
			if httpguts.ValidHeaderFieldName(name) {
				header.Set(name, value)
			}
		}
	}
	return header
}

var nameMembers = map[string]string{
	"tools/call": "name", "prompts/get": "name", "resources/read": "uri",
	"tasks/get": "taskId", "tasks/update": "taskId", "tasks/cancel": "taskId",
}

// Elsewhere says why credentials that are meant for one URL must not go to another, or is nil if they may.
func Elsewhere(from, to *url.URL) error {
	switch {
	case from.Scheme == "https" && to.Scheme != "https":
		return errors.New("it leads from HTTPS to plain HTTP, where credentials would travel in clear")
	case from.Scheme != to.Scheme || !strings.EqualFold(from.Hostname(), to.Hostname()) || portOf(from) != portOf(to):
		return fmt.Errorf("it leads to another origin, %s://%s", to.Scheme, to.Host)
	}
	return nil
}

func portOf(u *url.URL) string {
	return cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme])
}

// SameOrigin is an http.Client's CheckRedirect. It stops at a redirect that leads
// Elsewhere, or that would turn a POST into a GET and so lose its message.
func SameOrigin(next *http.Request, via []*http.Request) error {
	const mostRedirects = 5
	if len(via) > mostRedirects || next.Method != via[0].Method || Elsewhere(via[0].URL, next.URL) != nil {
		return http.ErrUseLastResponse
	}
	return nil
}

// Trust returns a configuration that accepts the authorities in a PEM file too, or nil for no file.
func Trust(file string) (*tls.Config, error) {
	if file == "" {
		return nil, nil
	}
	pem, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	roots, err := x509.SystemCertPool()
	if err != nil {
		return nil, err
	}
	if !roots.AppendCertsFromPEM(pem) {
		return nil, fmt.Errorf("%s holds no PEM certificate", file)
	}
	return &tls.Config{RootCAs: roots}, nil
}

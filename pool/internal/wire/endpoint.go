package wire

import (
	"cmp"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/mcpquake/mcpquake/pool/internal/httpx"
)

// maxChores bounds the cancellations and DELETEs under way to one endpoint, so
// that thousands of them share a few connections.
const maxChores = 32

// Endpoint is what all sessions with one HTTP server share.
type Endpoint struct {
	url           *url.URL
	client        *httpx.Client
	header        []httpx.Field
	authorization string // for a user without a token
	secrets       []string
	chores        chan struct{}
	failedChores  atomic.Int64
}

// NewEndpoint checks the settings and connects to nothing. Its errors quote no secret.
func NewEndpoint(rawURL string, header http.Header, tlsConfig *tls.Config, standard bool, dialTimeout time.Duration) (*Endpoint, error) {
	u, err := url.Parse(strings.TrimSpace(rawURL))
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" {
		return nil, errors.New("the URL is not of the form http[s]://host[:port]/path")
	}
	if _, err := strconv.ParseUint(cmp.Or(u.Port(), "0"), 10, 16); err != nil {
		return nil, errors.New("the URL's port is over 65535")
	}
	u.RawQuery = strings.ReplaceAll(u.RawQuery, " ", "%20")
	e := &Endpoint{url: u, chores: make(chan struct{}, maxChores)}
	e.secrets = append(e.secrets, u.RawQuery)
	for _, values := range u.Query() {
		e.secrets = append(e.secrets, values...)
	}
	if u.User != nil {
		password, _ := u.User.Password()
		basic := base64.StdEncoding.EncodeToString([]byte(u.User.Username() + ":" + password))
		e.authorization = "Basic " + basic
		e.secrets = append(e.secrets, u.User.String(), password, basic)
	}
	cfg := httpx.Config{URL: u, TLS: tlsConfig, Standard: standard, DialTimeout: dialTimeout}
	if cfg.Host, err = e.setHeader(header); err != nil {
		return nil, err
	}
	if cfg.Proxy, err = http.ProxyFromEnvironment(&http.Request{URL: u}); err != nil {
		return nil, errors.New("the proxy named by the environment is not usable")
	}
	e.client = httpx.New(cfg)
	return e, nil
}

func (e *Endpoint) setHeader(header http.Header) (host string, err error) {
	host, agent := e.url.Host, "mcpquake-pool"
	for _, key := range slices.Sorted(maps.Keys(header)) {
		if !httpguts.ValidHeaderFieldName(key) {
			return "", errors.New("a header name is empty or has a character that HTTP forbids")
		}
		name := http.CanonicalHeaderKey(key)
		for _, value := range header[key] {
			if value = strings.TrimSpace(value); !httpguts.ValidHeaderFieldValue(value) {
				return "", fmt.Errorf("the value of header %s has a character that HTTP forbids", name)
			}
			switch name {
			case "Accept", "Accept-Encoding", "Connection", "Content-Length", "Content-Type", "Transfer-Encoding",
				"Last-Event-Id", "Mcp-Method", "Mcp-Name", "Mcp-Protocol-Version", "Mcp-Session-Id":
				// The transport decides these.
			case "Host":
				host = value
			case "User-Agent":
				agent = value
			case "Authorization":
				e.authorization = value
				e.secrets = append(e.secrets, credentialOf(value))
			default:
				e.header = append(e.header, httpx.Field{Name: name, Value: value})
				e.secrets = append(e.secrets, credentialOf(value))
			}
		}
	}
	e.header = append(e.header, httpx.Field{Name: "User-Agent", Value: agent})
	return host, nil
}

// credentialOf drops the scheme from a value such as "Bearer abc".
func credentialOf(value string) string { return value[strings.LastIndexByte(value, ' ')+1:] }

// Redact hides the endpoint's secrets, and those in the given Authorization
// values, wherever a server has echoed them. It spares strings too short to be
// secret, which would match ordinary words.
func (e *Endpoint) Redact(text string, authorizations ...string) string {
	for _, secret := range slices.Concat(authorizations, e.secrets) {
		if secret = credentialOf(secret); len(secret) >= 6 {
			text = strings.ReplaceAll(text, secret, "[redacted]")
		}
	}
	return text
}

// resolve turns a reference from the server into a request target. Credentials
// must not follow it to another origin.
func (e *Endpoint) resolve(reference string) (string, error) {
	u, err := e.url.Parse(strings.TrimSpace(reference))
	if err != nil {
		return "", errors.New("the server points to a malformed URL")
	}
	if origin(u) != origin(e.url) {
		return "", fmt.Errorf("the server points to another origin, %q; if you trust it, use it in the URL", origin(u))
	}
	return strings.ReplaceAll(u.RequestURI(), " ", "%20"), nil
}

func origin(u *url.URL) string {
	usualPort := ":80"
	if u.Scheme == "https" {
		usualPort = ":443"
	}
	return u.Scheme + "://" + strings.TrimSuffix(strings.ToLower(u.Host), usualPort)
}

// Close ends the connections, once every wire that uses them is closed.
func (e *Endpoint) Close() { e.client.Close() }

package wire

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/mcpquake/mcpquake/pool/internal/httpx"
)

// maxCleanups bounds the cancellations and DELETEs under way to one endpoint, so
// that thousands of them share a few connections.
const maxCleanups = 32

// Endpoint is what all sessions with one HTTP server share.
type Endpoint struct {
	url            *url.URL
	client         *httpx.Client
	header         Header
	cleanups       chan struct{}
	failedCleanups atomic.Int64
}

// NewEndpoint checks the settings and connects to nothing. Its errors quote no secret.
// It fills in the URL, Host and Proxy of cfg.
func NewEndpoint(rawURL string, header http.Header, cfg httpx.Config) (*Endpoint, error) {
	u, err := url.Parse(strings.TrimSpace(rawURL))
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" {
		return nil, errors.New("the URL is not of the form http[s]://host[:port]/path")
	}
	if _, err := strconv.ParseUint(cmp.Or(u.Port(), "0"), 10, 16); err != nil {
		return nil, errors.New("the URL's port is over 65535")
	}
	u.RawQuery = strings.ReplaceAll(u.RawQuery, " ", "%20")
	e := &Endpoint{url: u, cleanups: make(chan struct{}, maxCleanups)}
	if e.header, err = ParseHeader(header); err != nil {
		return nil, err
	}
	h := &e.header
	h.Fields = override([]httpx.Field{{Name: "User-Agent", Value: "mcpquake-pool"}}, h.Fields)
	h.Host, h.Secrets = cmp.Or(h.Host, u.Host), append(h.Secrets, u.RawQuery)
	for _, values := range u.Query() {
		h.Secrets = append(h.Secrets, values...)
	}
	if u.User != nil {
		password, _ := u.User.Password()
		basic := base64.StdEncoding.EncodeToString([]byte(u.User.Username() + ":" + password))
		h.Authorization = cmp.Or(h.Authorization, "Basic "+basic)
		h.Secrets = append(h.Secrets, u.User.String(), password, basic)
	}
	cfg.URL, cfg.Host = u, h.Host
	if cfg.Proxy, err = http.ProxyFromEnvironment(&http.Request{URL: u}); err != nil {
		return nil, errors.New("the proxy named by the environment is not usable")
	}
	e.client = httpx.New(cfg)
	return e, nil
}

// DropAuthorization leaves a user without a token with no Authorization at all. Call it before any wire is made.
func (e *Endpoint) DropAuthorization() { e.header.Authorization = "" }

// Secrets returns what the URL and the headers hold that no error may.
func (e *Endpoint) Secrets() []string { return slices.Clip(e.header.Secrets) }

// credentialOf drops the scheme from a value such as "Bearer abc".
func credentialOf(value string) string { return value[strings.LastIndexByte(value, ' ')+1:] }

// Redact hides secrets, or the credentials in header values, wherever a server has
// echoed them. It spares strings too short to be secret, which would match ordinary words.
func Redact(text string, secrets []string) string {
	for _, secret := range secrets {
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

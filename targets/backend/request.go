package backend

import (
	"bytes"
	"encoding/json"
	"hash/maphash"
	"io"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

const (
	// headBytes of a request's body tell it from others; the rest is streamed.
	headBytes = 256 << 10
	// sampleBytes of its query and body are kept, to find the nearest one.
	sampleBytes = 512
)

// request is what is kept of one, in memory only.
type request struct {
	method, host string
	segments     []string
	// credential and whole are hashes: of who asks, and of what is asked.
	credential, whole uint64
	sample            string
	// writes and key are as in a Sighting.
	writes bool
	key    uint64
	// grant is not 0 for a request for a token, and is then the identity that the token will have.
	grant uint64
}

var (
	tokenPath = regexp.MustCompile(`(?i)/(token|access_?tokens?)/?$`)
	// These are the names under which the IETF's draft, Stripe, PayPal, OData, AWS and Google take a key for repeats.
	repeatKey  = regexp.MustCompile(`(?i)idempoten|repeatability-request-id|paypal-request-id|client_?(request_?)?token|"request_?id"|(^|&)request_?id=`)
	graphQuery = regexp.MustCompile(`^\s*(query\b|\{)`)
	// signer is the part of an AWS or OAuth 1 signature that says who signed.
	signer = regexp.MustCompile(`Credential=[^/]+|oauth_(consumer_key|token)="[^"]*"`)
)

// describe reads the head of r's body, and puts it back. hide gets the credentials in it.
func (m *Memory) describe(r *http.Request, host string, hide func(credential string)) (*request, error) {
	var head []byte
	// A gRPC client may wait for an answer before it ends its request.
	if !strings.HasPrefix(r.Header.Get("Content-Type"), "application/grpc") {
		var err error
		if head, err = io.ReadAll(io.LimitReader(r.Body, headBytes)); err != nil {
			return nil, err
		}
		r.Body = struct {
			io.Reader
			io.Closer
		}{io.MultiReader(bytes.NewReader(head), r.Body), r.Body}
	}
	asked := r.Header.Get("Accept") + " " + r.Header.Get("If-None-Match") + r.Header.Get("Range") + " " + r.URL.RawQuery + " " + string(head)
	q := &request{method: r.Method, host: host, segments: strings.Split(r.URL.Path, "/"),
		whole: m.hash(r.Method, host, r.URL.Path, asked), sample: strings.Clone(asked[:min(len(asked), sampleBytes)])}
	for name, values := range r.Header {
		if repeatKey.MatchString(name) {
			q.key ^= m.hash(values...)
		}
	}
	// In a query or a body it is only seen to be there.
	if repeatKey.MatchString(r.URL.RawQuery) || repeatKey.Match(head) {
		q.key = 1
	}
	fields := fieldsOf(head)
	q.writes = (r.Method == http.MethodPost || r.Method == http.MethodPatch) && !graphQuery.MatchString(fields.Get("query"))
	q.credential = m.identity(hide, url.Values(r.Header), r.URL.Query(), fields)
	if fields.Has("grant_type") || r.Method == http.MethodPost && tokenPath.MatchString(r.URL.Path) {
		q.grant = m.grantOf(q, fields)
	}
	return q, nil
}

// fieldsOf gives the strings at the top of a JSON object, or the fields of a form.
func fieldsOf(body []byte) url.Values {
	var object map[string]any
	if json.Unmarshal(body, &object) != nil {
		form, _ := url.ParseQuery(string(body))
		return form
	}
	fields := url.Values{}
	for name, value := range object {
		if text, is := value.(string); is {
			fields.Set(name, text)
		}
	}
	return fields
}

func (m *Memory) hash(parts ...string) uint64 {
	return maphash.String(m.seed, strings.Join(parts, "\x00"))
}

// identity hashes the credentials among the fields. Tokens that one grant gave are one credential.
func (m *Memory) identity(hide func(string), places ...url.Values) uint64 {
	var sum uint64
	for _, fields := range places {
		for _, name := range slices.Sorted(maps.Keys(fields)) {
			if !m.options.Secret(name) || repeatKey.MatchString(name) || name == "Proxy-Authorization" {
				continue
			}
			value := strings.Join(fields[name], " ")
			hide(value)
			if signers := signer.FindAllString(value, -1); signers != nil {
				value = strings.Join(signers, " ")
			}
			one, granted := m.grantFor(value[strings.LastIndex(value, " ")+1:])
			if !granted {
				one = m.hash(name, value)
			}
			sum = maphash.Comparable(m.seed, [2]uint64{sum, one})
		}
	}
	return sum
}

func (m *Memory) grantFor(token string) (grant uint64, known bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	grant, known = m.grants[m.hash(token)]
	return grant, known
}

func (m *Memory) grantOf(q *request, fields url.Values) uint64 {
	if grant, known := m.grantFor(fields.Get("refresh_token")); known {
		return grant
	}
	return maphash.Comparable(m.seed, [2]uint64{q.credential, q.whole}) | 1
}

// granted notes the tokens in a token endpoint's reply.
func (m *Memory) granted(grant uint64, body []byte) {
	const most = 10_000
	fields := fieldsOf(body)
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, name := range []string{"access_token", "refresh_token", "token"} {
		if token := fields.Get(name); token != "" && len(m.grants) < most {
			m.grants[m.hash(token)] = grant
		}
	}
}

func (q *request) samePath(other *request) bool { return slices.Equal(q.segments, other.segments) }

// sameShape is true of paths that may differ only in their ids.
func (q *request) sameShape(other *request) bool { return len(q.segments) == len(other.segments) }

// likeness counts the segments that two paths share, and the bytes with which their queries and bodies begin alike.
func (q *request) likeness(other *request) (segments, sample int) {
	for i := range min(len(q.segments), len(other.segments)) {
		if q.segments[i] == other.segments[i] {
			segments++
		}
	}
	for sample < min(len(q.sample), len(other.sample)) && q.sample[sample] == other.sample[sample] {
		sample++
	}
	return segments, sample
}

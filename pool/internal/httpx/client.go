// Package httpx sends HTTP requests to one origin, over either of two
// transports, and says of each failure whether the request had been written.
package httpx

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/mcpquake/mcpquake/pool/internal/retry"
)

const (
	maxDials       = 256 // at once; the rest learn from these whether the server is up
	maxHeaderBytes = 64 << 10
	maxIdleTime    = 90 * time.Second
	probeTimeout   = time.Second

	// A body may end a little after the reply that it carries. A call waits
	// briefDrain for such a connection; a goroutine then gives it longDrain.
	briefDrain    = 10 * time.Millisecond
	longDrain     = 500 * time.Millisecond
	maxDrainBytes = 64 << 10
)

// errOutage turns back a request that was about to connect when an outage became known.
var errOutage = errors.New("the server is unreachable")

// Request is not retained after Do returns.
type Request struct {
	Method string
	Target string // path and query
	Header []Field
	Body   []byte
	// Stop, if set, ends the exchange as the context does.
	Stop context.Context
	// Prober, if set, tells a server that drops every request from one that dropped this one.
	Prober Prober
}

// Prober makes requests that do no harm, and that a living server answers.
type Prober interface{ Probe(like *Request) *Request }

// Response is a reply whose body is still to be read, under the request's
// contexts. Its reader calls exactly one of Release and Abort.
type Response interface {
	io.Reader
	Status() int
	// Header's result is valid until Release or Abort.
	Header(name string) string
	// Values returns copies of all the values of a header.
	Values(name string) []string
	// Release keeps the connection for reuse if the body ends soon.
	Release()
	// Abort hangs up.
	Abort()
}

// Config describes the origin.
type Config struct {
	URL         *url.URL
	Host        string // the Host header
	TLS         *tls.Config
	Proxy       *url.URL
	Standard    bool // use net/http, as Proxy, Dial and Wrap also do
	Dial        func(ctx context.Context, network, address string) (net.Conn, error)
	Wrap        func(http.RoundTripper) http.RoundTripper
	DialTimeout time.Duration
	// OnOutage, if set, hears the cause of an outage, and nil at its end.
	OnOutage func(error)
	// OnDialError, if set, hears why a request could not be sent.
	OnDialError func(error)
}

type transport interface {
	roundTrip(ctx context.Context, req *Request, turn *retry.Turn) (resp Response, sent bool, err error)
	close()
}

// Client owns the connections to one origin.
type Client struct {
	gate        retry.Gate
	transport   transport
	onDialError func(error)
}

// New returns a Client that has not connected yet.
func New(cfg Config) *Client {
	c := &Client{onDialError: cfg.OnDialError}
	c.gate.OnOutage = cfg.OnOutage
	if cfg.Standard || cfg.Proxy != nil || cfg.Dial != nil || cfg.Wrap != nil {
		c.transport = newStandard(cfg, &c.gate)
	} else {
		c.transport = newLean(cfg, &c.gate)
	}
	return c
}

// Do sends req at most once. With an error, sent says whether the server may have it.
func (c *Client) Do(ctx context.Context, req *Request) (resp Response, sent bool, err error) {
	for tries := 1; ; tries++ {
		if err := retry.Ended(ctx, req.Stop); err != nil {
			return nil, false, err
		}
		var turn *retry.Turn
		if c.gate.Down() {
			wait, cancel := retry.Either(ctx, req.Stop)
			turn, err = c.gate.Enter(wait)
			cancel()
			if err != nil {
				return nil, false, err
			}
		}
		if resp, sent, err = c.transport.roundTrip(ctx, req, turn); err == nil {
			c.gate.Up(turn)
			return decode(resp), true, nil
		}
		if ended := retry.Ended(ctx, req.Stop); ended != nil {
			turn.Abandon()
			return nil, sent, ended
		}
		if errors.Is(err, context.DeadlineExceeded) {
			err = fmt.Errorf("connecting took too long: %s", err.Error()) // wrapped, it would pass for the caller's deadline
		}
		if sent {
			err = fmt.Errorf("connection lost before a reply: %w", err)
		} else if c.onDialError != nil && !errors.Is(err, errOutage) {
			c.onDialError(err)
		}
		switch {
		case turn != nil:
			c.endTurn(ctx, req, turn, sent, err)
			return nil, sent, err
		case sent:
			c.gate.Dropped()
			return nil, true, err
		case !errors.Is(err, errOutage):
			c.gate.Unreachable()
		}
		if tries == 5 {
			return nil, false, err
		}
	}
}

// endTurn decides for the callers that wait, after the turn's request has failed.
// A tool that aborts its own connection must not fail them, so a probe has the last word.
func (c *Client) endTurn(ctx context.Context, req *Request, turn *retry.Turn, sent bool, err error) {
	turnedAway := !sent || c.gate.Certain() && wasReset(err)
	if !turnedAway && req.Prober != nil {
		ctx, cancel := context.WithTimeout(ctx, probeTimeout)
		defer cancel()
		if resp, _, err := c.transport.roundTrip(ctx, req.Prober.Probe(req), turn); err == nil {
			resp.Release()
			c.gate.Up(turn)
			return
		} else if retry.Ended(ctx, req.Stop) != nil {
			turn.Abandon()
			return
		}
	}
	turn.Fail(fmt.Errorf("%w: %w", errOutage, err))
}

// Down reports whether the origin is known to be unreachable.
func (c *Client) Down() bool { return c.gate.Down() }

// Close ends every connection. No request may be under way.
func (c *Client) Close() { c.transport.close() }

// idleLimit returns how long a connection may idle: a little less than the
// limit in a Keep-Alive header, so that the server never closes it under a request.
func idleLimit(keepAlive string) time.Duration {
	for param := range strings.SplitSeq(keepAlive, ",") {
		if value, ok := strings.CutPrefix(strings.TrimSpace(param), "timeout="); ok {
			if seconds, err := strconv.ParseUint(value, 10, 16); err == nil {
				limit := time.Duration(seconds) * time.Second
				return min(limit-min(limit/2, time.Second), maxIdleTime)
			}
		}
	}
	return maxIdleTime
}

// drain reports whether body ends within maxDrainBytes.
func drain(body io.Reader, scratch []byte) bool {
	for total := 0; total <= maxDrainBytes; {
		n, err := body.Read(scratch)
		if err != nil {
			return err == io.EOF
		}
		total += n
	}
	return false
}

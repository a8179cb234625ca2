//go:build linux

package defects

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/tidwall/gjson"
)

const (
	sessionHeader  = "Mcp-Session-Id"
	revisionHeader = "Mcp-Protocol-Version"
)

// exchange holds calls back while the server is unreachable, and lets one of them probe at a time.
func (s *session) exchange(ctx context.Context, bearer *token, message string) ([]byte, error) {
	for s.defect == tightLoop && s.unreachable.Load() && ctx.Err() == nil {
		s.probe(ctx, bearer)
	}
	for s.unreachable.Load() && ctx.Err() == nil {
		select {
		case s.probing <- struct{}{}:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
		if s.unreachable.Load() && pause(ctx, backoff) {
			s.probe(ctx, bearer)
		}
		<-s.probing
	}
	reply, err := s.post(ctx, bearer, message)
	if err != nil && ctx.Err() == nil && !errors.Is(err, errStale) {
		s.unreachable.Store(true)
	}
	return reply, err
}

func (s *session) probe(ctx context.Context, bearer *token) {
	_, err := s.post(ctx, bearer, fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":"ping"}`, s.lastID.Add(1)))
	s.unreachable.Store(err != nil && !errors.Is(err, errStale))
}

func (s *session) post(ctx context.Context, bearer *token, message string) ([]byte, error) {
	if s.defect == bodyNotClosed {
		// The end of the call's context would release the connection after all.
		ctx = context.WithoutCancel(ctx)
	}
	reply, err := s.send(ctx, bearer, http.MethodPost, message)
	if err != nil {
		return nil, err
	}
	if reply.StatusCode == http.StatusNotFound && s.defect == bodyNotClosed {
		return nil, errStale
	}
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	switch {
	case err != nil:
		return nil, err
	case reply.StatusCode == http.StatusNotFound:
		return nil, errStale
	case reply.StatusCode >= 300:
		return nil, fmt.Errorf("HTTP %d", reply.StatusCode)
	}
	if id := reply.Header.Get(sessionHeader); id != "" {
		s.header.Set(sessionHeader, id)
		s.header.Set(revisionHeader, gjson.GetBytes(body, "result.protocolVersion").Str)
	}
	// The built-in server puts nothing but the result on a call's stream.
	if _, event, streamed := bytes.Cut(body, []byte("data:")); streamed {
		return event, nil
	}
	return body, nil
}

// send tries once more, with a new token, after a 401.
func (s *session) send(ctx context.Context, bearer *token, verb, body string) (*http.Response, error) {
	for refused := ""; ; {
		access, err := bearer.other(refused)
		if err != nil {
			return nil, err
		}
		req, err := http.NewRequestWithContext(ctx, verb, s.server.URL, strings.NewReader(body))
		if err != nil {
			return nil, err
		}
		req.Header = s.header.Clone()
		req.Header.Set("Authorization", "Bearer "+access)
		req.Header.Set("Content-Type", "application/json")
		req.Header.Set("Accept", "application/json, text/event-stream")
		reply, err := s.http.Do(req)
		if err != nil || reply.StatusCode != http.StatusUnauthorized || refused != "" {
			return reply, err
		}
		_ = reply.Body.Close()
		refused = access
	}
}

func (s *session) delete() {
	if reply, err := s.send(context.Background(), s.token, http.MethodDelete, ""); err == nil {
		_ = reply.Body.Close()
	}
}

// listen keeps the notification stream open for as long as the session lives.
func (s *session) listen(updated func()) {
	life, start := s.life, s.chores.Go
	if s.defect == listenerOutlives {
		life, start = context.Background(), func(listener func()) { go listener() }
	}
	s.listening.Do(func() {
		start(func() {
			for s.readUpdates(life, updated); pause(life, 3*backoff); {
				s.readUpdates(life, updated)
			}
		})
	})
}

func (s *session) readUpdates(ctx context.Context, updated func()) {
	reply, err := s.send(ctx, s.token, http.MethodGet, "")
	if err != nil {
		return
	}
	defer reply.Body.Close()
	for lines := bufio.NewScanner(reply.Body); lines.Scan(); {
		if strings.Contains(lines.Text(), "notifications/resources/updated") {
			updated()
		}
	}
}

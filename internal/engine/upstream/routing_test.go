package upstream

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/mcpquake/mcpquake/internal/engine/bare"
)

func TestOnlyTheRefusalOfAnUnknownSessionPointsAtRouting(t *testing.T) {
	type refusal struct {
		status, code int
		message      string
	}
	notFound, badRequest := refusal{404, -32001, "not found"}, refusal{400, -32000, "no session $session here"}
	inBand, cart := refusal{200, -32600, "invalid session"}, refusal{400, -32000, "the cart's session has expired"}
	for name, c := range map[string]struct {
		// unknown answers a session that was never issued, and odd every other ping on one that was.
		unknown, odd refusal
		refused      int
	}{
		"404":                        {notFound, notFound, routingPings / 2},
		"400":                        {badRequest, badRequest, routingPings / 2},
		"200":                        {inBand, inBand, routingPings / 2},
		"another session, and a 404": {notFound, cart, 0},
		"another session, and a 400": {badRequest, cart, 0},
		"no such method":             {notFound, refusal{404, -32601, "no ping"}, 0},
	} {
		t.Run(name, func(t *testing.T) {
			var pings atomic.Int64
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				body, _ := io.ReadAll(r.Body)
				id, session := gjson.GetBytes(body, "id").Int(), r.Header.Get("Mcp-Session-Id")
				refuse := func(how refusal) {
					w.WriteHeader(how.status)
					fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%d,"error":{"code":%d,"message":%q}}`, id, how.code, strings.ReplaceAll(how.message, "$session", session))
				}
				w.Header().Set("Mcp-Session-Id", "a1b0")
				switch ping := gjson.GetBytes(body, "method").Str == "ping"; {
				case ping && session != "a1b0":
					refuse(c.unknown)
				case ping && pings.Add(1)%2 == 0:
					refuse(c.odd)
				default:
					fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%d,"result":{"protocolVersion":"2025-11-25"}}`, id)
				}
			}))
			defer server.Close()
			session := bare.HTTP(server.Client().Transport, server.URL, nil, bare.Hooks{})
			defer session.Close()
			if accepted, refused, _ := pingNewSession(t.Context(), session, strings.Clone); accepted != routingPings/2 || refused != c.refused {
				t.Errorf("%d accepted and %d refused, want %d and %d", accepted, refused, routingPings/2, c.refused)
			}
		})
	}
}

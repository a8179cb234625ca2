package balancer

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/mcpquake/mcpquake/results/journal"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type bench struct {
	*Balancer
	t        *testing.T
	client   http.Client
	servers  []*httptest.Server
	backends []*Backend
}

// start has two replicas. Each issues its number as a session, and on a GET as an endpoint.
func start(t *testing.T, opts Options) *bench {
	opts.Replicas = 2
	balancer, err := New(opts)
	if err != nil {
		t.Fatal(err)
	}
	b := &bench{Balancer: balancer, t: t}
	b.client.Jar, _ = cookiejar.New(nil)
	for replica := 1; replica <= 2; replica++ {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Method == http.MethodGet {
				fmt.Fprintf(w, "event: endpoint\r\ndata: http://%s/post?s=%d\r\n\r\n", r.Host, replica)
				w.(http.Flusher).Flush()
				<-r.Context().Done()
			} else if r.Header.Get(sessionHeader) == "" {
				w.Header().Set(sessionHeader, fmt.Sprint(replica))
			}
		}))
		t.Cleanup(server.Close)
		b.servers, b.backends = append(b.servers, server), append(b.backends, b.Add(replica, server.Listener.Addr().String()))
	}
	t.Cleanup(b.Close)
	return b
}

// route returns the replicas that n requests reached.
func (b *bench) route(n int, path, session string) (replicas string) {
	b.t.Helper()
	for range n {
		r, _ := http.NewRequest(http.MethodPost, "http://"+b.Address()+path, strings.NewReader(`{"method":"tools/call"}`))
		r.Header.Set(sessionHeader, session)
		reply, err := b.client.Do(r)
		if err != nil {
			b.t.Fatal(err)
		}
		_, _ = io.Copy(io.Discard, reply.Body)
		_ = reply.Body.Close()
		replicas += reply.Header.Get(journal.ReplicaHeader)
	}
	return replicas
}

func TestEachPolicyRoutesASessionAndLetsGoOfAReplicaThatLeft(t *testing.T) {
	for policy, want := range map[string]string{journal.RoundRobin: "1212", journal.BySession: "1111", journal.ByCookie: "1111"} {
		b := start(t, Options{Policy: policy})
		if got := b.route(1, "/", "") + b.route(3, "/", "1"); got != want {
			t.Errorf("%s: the requests reached %s, want %s", policy, got, want)
		}
		b.Remove(b.backends[0])
		if got := b.route(2, "/", "1"); got != "22" {
			t.Errorf("%s: after the first replica left, they reached %s", policy, got)
		}
		if first := int64(strings.Count(want, "1")); !slices.Equal(b.Calls(), []int64{first, 6 - first}) {
			t.Errorf("%s: counted %v", policy, b.Calls())
		}
	}
}

func TestARefusedDialGoesToAnotherReplica(t *testing.T) {
	b := start(t, Options{Policy: journal.RoundRobin})
	b.servers[0].Close()
	if got := b.route(3, "/", ""); got != "222" {
		t.Errorf("the requests reached %s", got)
	}
}

func TestARefusalByALeavingReplicaReachesTheClient(t *testing.T) {
	b := start(t, Options{Policy: journal.RoundRobin})
	b.backends[0].Leave()
	b.servers[0].Close()
	reply, err := b.client.Post("http://"+b.Address(), "application/json", strings.NewReader(`{"method":"tools/call"}`))
	if err != nil {
		t.Fatal(err)
	}
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusBadGateway || !slices.Equal(b.Calls(), []int64{0, 0}) {
		t.Errorf("got %s, and the replicas ran %v", reply.Status, b.Calls())
	}
}

func TestAnSSESessionSticksByItsEndpoint(t *testing.T) {
	b := start(t, Options{Policy: journal.BySession, SSE: true})
	reply, err := b.client.Get("http://" + b.Address() + "/sse")
	if err != nil {
		t.Fatal(err)
	}
	defer reply.Body.Close()
	lines := bufio.NewReader(reply.Body)
	_, _ = lines.ReadString('\n')
	if line, _ := lines.ReadString('\n'); line != "data: /post?s=1\r\n" {
		t.Errorf("the endpoint came as %q", line)
	}
	if got := b.route(3, "/post?s=1", ""); got != "111" {
		t.Errorf("the posts reached %s", got)
	}
}

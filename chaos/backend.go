package chaos

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"time"
)

// These faults touch neither the server's process nor its clients, and never a token endpoint.

const noBackendTraffic missed = "the server sent nothing to that backend through mcpquake; " +
	"if it is on loopback, is a database, or is reached past a proxy, write its address as {backend:URL}"

func backendHang(ctx context.Context, in *injection) (string, error) {
	return proof("requests left unanswered", in.endure(ctx, in.Backends.Hang(in.spec.Backend)), noBackendTraffic)
}

func backendSlow(ctx context.Context, in *injection) (string, error) {
	by := cmp.Or(in.spec.By, time.Second)
	return proof(fmt.Sprint("requests delayed by ", by), in.endure(ctx, in.Backends.Slow(in.spec.Backend, by)), noBackendTraffic)
}

func backendError(ctx context.Context, in *injection) (string, error) {
	status, draw := cmp.Or(in.spec.Status, http.StatusServiceUnavailable), in.sharedRandom()
	trap := in.Backends.Fail(in.spec.Backend, status, func() bool { return draw() < in.share })
	return proof(fmt.Sprint("requests answered with ", status), in.endure(ctx, trap), "the server sent no HTTP request to that backend through mcpquake")
}

// backendReset first loses replies, and then every connection, as a backend that crashes does.
func backendReset(ctx context.Context, in *injection) (string, error) {
	late := in.Backends.Reset(in.spec.Backend, false)
	wait(ctx, in.lasts/2)
	sprung(ctx, late, patience)
	early := in.Backends.Reset(in.spec.Backend, true)
	after := late.Lift()
	wait(ctx, in.lasts/2)
	before := early.Lift()
	if after+before == 0 {
		return "", noBackendTraffic
	}
	return fmt.Sprintf("connections reset: %d after a request arrived, %d before", after, before), nil
}

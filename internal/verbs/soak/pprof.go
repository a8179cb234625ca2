package soak

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/google/pprof/profile"
)

const (
	probeTimeout    = 2 * time.Second
	maxProfileBytes = 64 << 20
)

// profiler reads the goroutines and the live heap of a Go server from its /debug/pprof.
type profiler struct {
	base   *url.URL
	client http.Client

	mu      sync.Mutex
	worked  bool
	lastErr error
}

func newProfiler(address string) (*profiler, error) {
	base, err := url.Parse(strings.Replace(address, ":{port}", ":0", 1))
	if err != nil {
		return nil, errors.New("--pprof-url needs a URL; write it like http://127.0.0.1:6060/debug/pprof")
	}
	switch base.RawQuery = ""; path.Base(base.Path) {
	case ".", "/":
		base.Path = "/debug/pprof"
	case "heap", "goroutine":
		base.Path = path.Dir(path.Clean(base.Path))
	}
	// A kept connection would count among the server's descriptors, and break at each restart.
	return &profiler{base: base, client: http.Client{Timeout: probeTimeout, Transport: &http.Transport{DisableKeepAlives: true}}}, nil
}

// probe returns 0 for what it could not read, as while the server restarts. port is the value of {port}.
func (p *profiler) probe(ctx context.Context, port string) (goroutines, heap int64) {
	if p.base.Port() == "0" {
		p.base.Host = net.JoinHostPort(p.base.Hostname(), port)
	}
	goroutines, err := p.total(ctx, "goroutine", "goroutine")
	if err == nil {
		heap, err = p.total(ctx, "heap", "inuse_space")
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.worked = p.worked || err == nil; err != nil && ctx.Err() == nil {
		p.lastErr = err
	}
	return goroutines, heap
}

// failure says why no probe has worked, or is nil if one has.
func (p *profiler) failure() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.worked {
		return nil
	}
	if p.lastErr == nil {
		return errors.New("there was no time to ask")
	}
	return p.lastErr
}

func (p *profiler) total(ctx context.Context, name, sampleType string) (int64, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, p.base.JoinPath(name).String(), nil)
	if err != nil {
		return 0, err
	}
	response, err := p.client.Do(request)
	if err != nil {
		// The wrapper repeats the URL, which may hold a secret.
		return 0, errors.Unwrap(err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return 0, fmt.Errorf("its %s profile answers HTTP %d", name, response.StatusCode)
	}
	parsed, err := profile.Parse(io.LimitReader(response.Body, maxProfileBytes))
	if err != nil {
		return 0, fmt.Errorf("its %s page is not a pprof profile", name)
	}
	column := slices.IndexFunc(parsed.SampleType, func(t *profile.ValueType) bool { return t.Type == sampleType })
	if column < 0 {
		return 0, fmt.Errorf("its %s profile has no %s", name, sampleType)
	}
	var sum int64
	for _, sample := range parsed.Sample {
		sum += sample.Value[column]
	}
	return sum, nil
}

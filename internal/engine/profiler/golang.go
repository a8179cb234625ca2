package profiler

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/google/pprof/profile"
	sockets "github.com/shirou/gopsutil/v4/net"
)

const maxProfileBytes = 64 << 20

func forGo(module string) *Profiler {
	return &Profiler{Name: "pprof", record: askGo, library: func(f *profile.Function) bool {
		return !strings.HasPrefix(f.Name, "main.") && !strings.HasPrefix(f.Name, module+".") && !strings.HasPrefix(f.Name, module+"/")
	}}
}

// askGo finds net/http/pprof among the ports that the process itself listens on.
func askGo(ctx context.Context, pid int, window time.Duration) (*profile.Profile, error) {
	open, err := sockets.ConnectionsPidWithContext(ctx, "tcp", int32(pid))
	if err != nil {
		return nil, fmt.Errorf("cannot list its ports: %w", err)
	}
	for _, socket := range open {
		ip := net.ParseIP(socket.Laddr.IP)
		if ip == nil || ip.IsUnspecified() {
			ip = net.IPv4(127, 0, 0, 1)
		}
		if socket.Status != "LISTEN" || !ip.IsLoopback() {
			continue
		}
		if recorded, err := fetch(ctx, net.JoinHostPort(ip.String(), strconv.Itoa(int(socket.Laddr.Port))), window); err == nil {
			return recorded, nil
		}
	}
	return nil, errors.New(`it is a Go program that serves no /debug/pprof on loopback; import _ "net/http/pprof", and add: go http.ListenAndServe("127.0.0.1:0", nil)`)
}

func fetch(ctx context.Context, address string, window time.Duration) (*profile.Profile, error) {
	// A port that speaks no HTTP must leave time for the next.
	client := http.Client{Timeout: window + patience/4, Transport: &http.Transport{DisableKeepAlives: true},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, fmt.Sprintf("http://%s/debug/pprof/profile?seconds=%d", address, int(window.Seconds())), nil)
	if err != nil {
		return nil, err
	}
	response, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	return profile.Parse(io.LimitReader(response.Body, maxProfileBytes))
}

//go:build linux

package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/shirou/gopsutil/v4/process"
	"github.com/tidwall/gjson"

	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/targets"
)

// lab runs one generator at a time against a fresh server.
type lab struct {
	work string
	// program is the mcpquake that is measured.
	program string
}

// cost is what all of a generator's processes took, and no part of the server.
type cost struct {
	cpu, wall time.Duration
	peak      memory
	// calls is the server's count.
	calls     int64
	generator results.Generator
	// p99 is the latency that the generator reported, in milliseconds.
	p99 float64
}

// memory is in MiB, summed over processes. RSS counts the executable's pages in
// each process that maps them; PSS counts them once.
type memory struct{ rss, pss float64 }

func (c cost) microsPerCall() float64 { return float64(c.cpu.Microseconds()) / float64(c.calls) }

const callBody = `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"echo","arguments":{"message":"hello"}}}`

var self, _ = os.Executable()

func (l *lab) file(name, content string) string {
	path := filepath.Join(l.work, name)
	must(os.WriteFile(path, []byte(content), 0o600))
	return path
}

// against runs a generator, whose command is made from the server's URL or, on stdio, from its command.
func (l *lab) against(serverFlags string, generator func(url string, command []string) []string) (cost, []byte) {
	account := filepath.Join(l.work, "account")
	server := append([]string{self, "server", "-account", account}, words("%s", serverFlags)...)
	var c cost
	var stdout []byte
	if stdio := strings.Contains(serverFlags, "-stdio"); stdio {
		c, stdout = watch(generator("", server))
		c.cpu -= readAccount(account).CPU
	} else {
		port, err := targets.FreePort()
		must(err)
		address := fmt.Sprint("127.0.0.1:", port)
		cmd := exec.Command(server[0], append(server[1:], "-addr", address, "-certs", l.work)...)
		cmd.Stderr, cmd.SysProcAttr = os.Stderr, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
		must(cmd.Start())
		scheme := map[bool]string{false: "http", true: "https"}[strings.Contains(serverFlags, "-h2")]
		must(targets.WaitAnswering(context.Background(), &url.URL{Scheme: scheme, Host: address}, false, nil))
		c, stdout = watch(generator(scheme+"://"+address+"/mcp", nil))
		must(cmd.Process.Signal(syscall.SIGTERM))
		must(cmd.Wait())
	}
	c.calls = readAccount(account).Calls
	return c, stdout
}

func (l *lab) mcpquakeCommand(flags string) []string {
	out, err := os.MkdirTemp(l.work, "run")
	must(err)
	return words("%s run --json --out %s --warmup 0s %s", l.program, out, flags)
}

func (l *lab) mcpquake(serverFlags, flags string) cost {
	c, stdout := l.against(serverFlags, func(url string, command []string) []string {
		argv := append(l.mcpquakeCommand(flags), "--protocol", "2025-11-25", "--tool", "echo", "--args", `{"message":"hello"}`)
		switch {
		case command != nil:
			return slices.Concat(argv, []string{"--"}, command)
		case strings.HasPrefix(url, "https"):
			argv = append(argv, "--http2", "--ca-cert", filepath.Join(l.work, "cert.pem"))
		}
		return append(argv, "--url", url)
	})
	var result results.Result
	must(json.Unmarshal(stdout, &result))
	if calls := result.Arms[0].Calls; calls.OK != calls.Scheduled {
		must(fmt.Errorf("mcpquake %s: not every call succeeded: %+v %v", flags, calls, result.Arms[0].Errors))
	}
	c.generator, c.p99 = *result.Arms[0].Generator, result.Arms[0].Latency.P99
	return c
}

func (l *lab) builtIn(flags string) cost {
	c, _ := watch(l.mcpquakeCommand(flags))
	return c
}

func (l *lab) vegeta(serverFlags string, inFlight int) cost {
	c, _ := l.against(serverFlags, func(url string, _ []string) []string {
		return words("vegeta attack -targets %s -rate 0 -workers %d -max-workers %[2]d -duration 4s -output /dev/null", l.targets(url), inFlight)
	})
	return c
}

func (l *lab) targets(url string) string {
	return l.file("targets", "POST "+url+"\nContent-Type: application/json\n@"+l.file("body", callBody)+"\n")
}

// pacedVegeta gives the p99 that vegeta reports at that many requests a second.
func (l *lab) pacedVegeta(rate int, length time.Duration) float64 {
	saved := filepath.Join(l.work, "attack")
	l.against("", func(url string, _ []string) []string {
		return words("vegeta attack -targets %s -rate %d -duration %s -output %s", l.targets(url), rate, length, saved)
	})
	_, stdout := watch(words("vegeta report -type json %s", saved))
	return gjson.GetBytes(stdout, "latencies.99th").Float() / float64(time.Millisecond)
}

func (l *lab) wrk(serverFlags string, inFlight int) cost {
	script := l.file("post.lua", "wrk.method = 'POST'\nwrk.headers['Content-Type'] = 'application/json'\nwrk.body = '"+callBody+"'\n")
	c, _ := l.against(serverFlags, func(url string, _ []string) []string {
		return words("wrk -t 1 -c %d -d 4s --timeout 10s -s %s %s", inFlight, script, url)
	})
	return c
}

func (l *lab) stock(serverFlags string) cost {
	c, _ := l.against(serverFlags, func(url string, command []string) []string {
		if command != nil {
			return append([]string{self, "stock"}, command...)
		}
		return []string{self, "stock", url}
	})
	return c
}

// watch runs a command. Its CPU includes that of the children that it reaped;
// its memory is the peak of their sum, without a stdio server's.
func watch(argv []string) (c cost, stdout []byte) {
	var out, problems bytes.Buffer
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Stdout, cmd.Stderr = &out, &problems
	began := time.Now()
	must(cmd.Start())
	done := make(chan error, 1)
	go func() { done <- cmd.Wait() }()
	for ticker := time.NewTicker(250 * time.Millisecond); ; {
		select {
		case <-ticker.C:
			now := memoryOf(&process.Process{Pid: int32(cmd.Process.Pid)})
			c.peak = memory{max(c.peak.rss, now.rss), max(c.peak.pss, now.pss)}
		case err := <-done:
			if err != nil {
				must(fmt.Errorf("%v: %w\n%s", argv, err, &problems))
			}
			c.wall, c.cpu = time.Since(began), cmd.ProcessState.UserTime()+cmd.ProcessState.SystemTime()
			return c, out.Bytes()
		}
	}
}

func memoryOf(p *process.Process) (total memory) {
	if argv, _ := p.CmdlineSlice(); len(argv) > 1 && argv[1] == "server" {
		return total
	}
	if maps, err := p.MemoryMaps(true); err == nil {
		total = memory{float64((*maps)[0].Rss) / 1024, float64((*maps)[0].Pss) / 1024}
	}
	children, _ := p.Children()
	for _, child := range children {
		part := memoryOf(child)
		total.rss, total.pss = total.rss+part.rss, total.pss+part.pss
	}
	return total
}

// Package record stands between a real host and its server, passes everything
// on, and writes what it saw as the journeys of a scenario.
package record

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/google/renameio/v2/maybe"

	"github.com/mcpquake/mcpquake/internal/base/secret"
	"github.com/mcpquake/mcpquake/internal/base/shell"
	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/internal/engine/upstream"
)

// Options say where to stand, and where to write.
type Options struct {
	// Path is the scenario file. If it exists, a number is added to its name.
	Path string
	// Listen is the address for hosts of an HTTP server.
	Listen string
	// ServerKeys writes the keys that choose the server, given more flags that would reach it as the host did.
	ServerKeys func(more []scenario.Flag) (scenario.Starter, error)
	// Say tells the user something. It must not write to Stdout.
	Say func(string)

	// Stdin and Stdout are the host's ends of a stdio server. Stderr gets that server's.
	Stdin          io.Reader
	Stdout, Stderr io.Writer
}

// Run records until ctx or a stdio server ends, and returns that server's exit code.
// The file is kept up to date all along, so a kill loses at most the last moment.
func Run(ctx context.Context, sc *scenario.Scenario, opts Options) (code int, err error) {
	probe, err := os.CreateTemp(filepath.Dir(opts.Path), ".mcpquake")
	if err != nil {
		return 0, scenario.Usagef("cannot write %s: %v; give --out a file in a folder that you can write to", opts.Path, errors.Unwrap(err))
	}
	if err := errors.Join(probe.Close(), os.Remove(probe.Name())); err != nil {
		return 0, err
	}
	f := &file{Options: opts, recording: newRecording(secret.NewSet(sc.Secrets()...), time.Now)}
	saving, stopSaving := context.WithCancel(context.Background())
	var saver sync.WaitGroup
	saver.Go(func() { f.keepSaving(saving) })

	if server := sc.Upstreams[0]; server.Transport == scenario.Stdio {
		code, err = relayStdio(ctx, f.recording, server, opts)
	} else {
		err = serve(ctx, f.recording, sc, opts)
	}
	f.recording.stop()
	stopSaving()
	saver.Wait()
	if saveErr := f.save(); err != nil || saveErr != nil {
		return code, errors.Join(err, saveErr)
	}
	if f.path == "" {
		opts.Say("The host made no call, so no file was written.")
	}
	for _, line := range f.advice {
		opts.Say(line)
	}
	return code, nil
}

func serve(ctx context.Context, r *Recording, sc *scenario.Scenario, opts Options) (err error) {
	listener, err := net.Listen("tcp", opts.Listen)
	if err != nil {
		return scenario.Usagef("--listen: %v; give a free address, such as 127.0.0.1:8800", err)
	}
	defer listener.Close()
	servers, err := upstream.Open(ctx, sc, upstream.Options{ForeignClient: true})
	if err != nil {
		return err
	}
	defer func() { err = servers.Scrubbed(errors.Join(err, servers.Close())) }()
	return relayHTTP(ctx, r, servers.Servers[0], listener, opts)
}

// file is where a recording is saved.
type file struct {
	Options
	recording *Recording
	// path is "" until there has been something to save.
	path   string
	advice []string
}

func (f *file) keepSaving(ctx context.Context) {
	for failed := false; ; {
		select {
		case <-ctx.Done():
			return
		case <-f.recording.changed:
		}
		began := time.Now()
		if err := f.save(); err != nil && !failed {
			failed = true
			f.Say(err.Error())
		}
		// Saving takes a tenth of the time at most, however long the recording grows.
		select {
		case <-ctx.Done():
		case <-time.After(max(10*time.Since(began), 20*time.Millisecond)):
		}
	}
}

func (f *file) save() error {
	d := f.recording.draft()
	if d.calls == 0 {
		return nil
	}
	var more []scenario.Flag
	for _, key := range slices.Sorted(maps.Keys(d.flags)) {
		name, _, _ := strings.Cut(key, " ")
		more = append(more, scenario.Flag{Name: name, Value: d.flags[key]})
	}
	server, err := f.ServerKeys(more)
	if err != nil {
		return err
	}
	written, err := d.text(server.Text)
	if err == nil && f.path == "" {
		f.path, err = reserve(f.Path)
	}
	if err == nil {
		err = maybe.WriteFile(f.path, written, 0o600)
	}
	if err != nil {
		return fmt.Errorf("cannot save the recording: %w", err)
	}
	f.advice = slices.Concat([]string{fmt.Sprintf("Wrote %s: %s in %s.", f.path, text.Count(d.calls, "call"), text.Count(len(d.journeys), "journey")), caution},
		d.warnings, server.Advice, []string{"Replay it with: mcpquake run " + shell.Join(f.path) + " --concurrency 10"})
	return nil
}

// reserve makes a new file. A host starts its server again and again with the same
// arguments, and must neither be refused nor overwrite the last recording.
func reserve(path string) (string, error) {
	extension := filepath.Ext(path)
	for n, name := 2, path; ; n, name = n+1, fmt.Sprintf("%s-%d%s", strings.TrimSuffix(path, extension), n, extension) {
		created, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if err == nil {
			return name, created.Close()
		}
		if !errors.Is(err, fs.ErrExist) {
			return "", err
		}
	}
}

package run

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/kballard/go-shellquote"
	"github.com/shirou/gopsutil/v4/process"

	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/internal/engine/driver"
	"github.com/mcpquake/mcpquake/results/journal"
	"github.com/mcpquake/mcpquake/targets"
)

const (
	subjectOwner     = "subject"
	tokenPlaceholder = "{upstream_token}"
)

// subject is an audited program. The runner starts it once, so that a crash is seen and not papered over.
type subject struct {
	process *targets.Process
	keeper  *targets.Keeper
	// front is how the driver reaches it; pipes, for a stdio front, are the driver's ends.
	front  driver.Server
	pipes  *pipePair
	record func(journal.Event)
	// dismissed is true once its end is our doing.
	dismissed atomic.Bool
}

func usesPlaceholder(audit *scenario.Audit, name string) bool {
	return slices.ContainsFunc(slices.Concat(audit.Subject.Command, audit.Subject.Env, []string{audit.Template}),
		func(s string) bool { return strings.Contains(s, name) })
}

// startSubject points the subject at behind, which is the tap.
func startSubject(ctx context.Context, site *site, behind driver.Server, record func(journal.Event)) (*subject, error) {
	described := site.sc.Audit.Subject
	if err := fillPlaceholders(site, &described, behind); err != nil {
		return nil, err
	}
	s := &subject{keeper: site.keeper, front: serverOf(described), record: record}
	if token := strings.TrimSpace(os.Getenv(described.TokenEnv)); token != "" {
		for user := range site.users() {
			s.front.Credentials = append(s.front.Credentials, driver.Credential{User: user, Access: token})
		}
	}
	command := targets.Command{Argv: described.Command, Env: described.Env, Dir: described.Dir, Owner: subjectOwner}
	if behind.CACert != "" {
		command.Env = append(command.Env, "SSL_CERT_FILE="+behind.CACert, "NODE_EXTRA_CA_CERTS="+behind.CACert)
	}
	address, err := fillPort(&described)
	if err != nil {
		return nil, err
	}
	if described.URL != "" {
		err = requireFree(ctx, address)
	} else {
		var ours, theirs pipePair
		ours, theirs, err = crossedPipes()
		defer theirs.Close()
		command.Stdin, command.Stdout, s.pipes = theirs.in, theirs.out, &ours
		s.front = driver.Server{Name: described.Name, Piped: true, Protocol: described.Protocol}
	}
	if err != nil {
		return nil, err
	}
	if s.process, err = site.keeper.Start(command); err != nil {
		s.releasePipes()
		return nil, fmt.Errorf("cannot start the subject: %w", err)
	}
	if described.URL != "" {
		return s, site.awaitListening(ctx, "the subject", address, s.process)
	}
	return s, nil
}

func fillPlaceholders(site *site, described *scenario.Upstream, behind driver.Server) error {
	audit, folder := site.sc.Audit, site.keeper.Dir()
	port, err := targets.FreePort()
	if err != nil {
		return err
	}
	launcher, config, token := filepath.Join(folder, "upstream"), filepath.Join(folder, "config-"+audit.TemplateName), ""
	if len(behind.Credentials) > 0 {
		token = behind.Credentials[0].Access
		site.secrets.Add(token)
	}
	values := strings.NewReplacer("{upstream_url}", behind.URL, "{upstream_cmd}", launcher, tokenPlaceholder, token,
		portPlaceholder, fmt.Sprint(port), "{config}", config)
	fill(described, values)
	if len(behind.Command) > 0 {
		// A client may give its servers a bare environment, so the script carries ours, with the keeper's marker.
		env := append(slices.Clone(behind.Env), site.keeper.Marker(subjectOwner))
		script := "#!/bin/sh\nexport " + shellquote.Join(env...) + "\nexec " + shellquote.Join(behind.Command...) + "\n"
		if err := writeExecutable(launcher, script); err != nil {
			return err
		}
	}
	if audit.Template == "" {
		return nil
	}
	return os.WriteFile(config, []byte(values.Replace(audit.Template)), 0o600)
}

func writeExecutable(path, script string) error { return os.WriteFile(path, []byte(script), 0o700) }

// releasePipes leaves the driver as the only holder, so that its close is the subject's EOF.
func (s *subject) releasePipes() {
	if s.pipes != nil {
		_ = s.pipes.Close()
	}
}

// watch records an exit that nobody asked for, and then calls ended.
func (s *subject) watch(ctx context.Context, ended func()) {
	select {
	case <-ctx.Done():
	case <-s.process.Done():
	}
	if s.process.Exit() != "" && !s.dismissed.Load() {
		words := strings.TrimSpace(s.process.Stderr())
		s.record(journal.Event{Kind: journal.SubjectExited, PID: s.process.PID(), Text: s.process.Exit() + "; stderr: " + words[max(0, len(words)-250):]})
		ended()
	}
}

// epitaph is what to add to an error that the subject may explain.
func (s *subject) epitaph() string {
	select {
	case <-s.process.Done():
		return "; it ended with " + s.process.Exit() + stderrOf(s.process)
	case <-time.After(200 * time.Millisecond):
		return stderrOf(s.process)
	}
}

// stop gives a stdio subject, whose input has ended, time to leave by itself.
func (s *subject) stop() {
	s.dismissed.Store(true)
	if s.pipes != nil {
		select {
		case <-s.process.Done():
		case <-time.After(stopGrace):
		}
	}
	s.terminate(stopGrace)
}

// terminate sends SIGTERM to the subject alone: its children are its own to end,
// and it cannot drain its calls if its stdio server is stopped under it.
func (s *subject) terminate(grace time.Duration) {
	s.dismissed.Store(true)
	if s.process.Exit() != "" {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), grace)
	defer cancel()
	if askToEnd(s.process.PID()) == nil {
		select {
		case <-s.process.Done():
		case <-ctx.Done():
		}
	}
	switch s.process.Exit() {
	case "":
		_, _ = targets.Kill(s.process.PID())
	case "signal: terminated":
		s.terminateLaunched(ctx)
	}
}

// terminateLaunched passes the signal on for a launcher, such as a shell script or go run, which dies of it.
func (s *subject) terminateLaunched(ctx context.Context) {
	asked := map[int]bool{}
	ticker := time.NewTicker(25 * time.Millisecond)
	defer ticker.Stop()
	for pids := s.launched(); len(pids) > 0; pids = s.launched() {
		for _, pid := range pids {
			if ctx.Err() != nil {
				_, _ = targets.Kill(pid)
			} else if !asked[pid] {
				asked[pid] = true
				_ = askToEnd(pid)
			}
		}
		if ctx.Err() != nil {
			return
		}
		<-ticker.C
	}
}

// launched lists the subject's descendants whose parent has gone, other than the built-in server.
func (s *subject) launched() (pids []int) {
	// Where descendants cannot be traced, the keeper ends them later.
	left, _ := s.keeper.Leftovers(subjectOwner)
	for _, l := range left {
		p := &process.Process{Pid: int32(l.PID)}
		parent, _ := p.Ppid()
		words, _ := p.CmdlineSlice()
		if int(parent) == os.Getpid() && !slices.Contains(words, serveRole) {
			pids = append(pids, l.PID)
		}
	}
	return pids
}

func askToEnd(pid int) error { return (&process.Process{Pid: int32(pid)}).Terminate() }

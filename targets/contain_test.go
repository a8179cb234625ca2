//go:build linux

package targets

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
)

func TestWhichCommandsRunAContainer(t *testing.T) {
	for line, want := range map[string]int{
		"docker run -i image run":                      1,
		"/usr/bin/podman container run image":          2,
		"Docker.exe --context prod -D run image":       4,
		"docker --host=ssh://box run image":            2,
		"sudo -n docker run image":                     3,
		"env DOCKER_HOST=unix:///x docker run image":   3,
		"docker compose run server":                    0,
		"docker --debug compose run server":            0,
		"docker exec -i server npm run start":          0,
		"node server.js --runtime docker run":          0,
		"docker":                                       0,
		"docker --host=ssh://box start -ai server run": 0,
	} {
		if got := runAt(strings.Fields(line)); got != want {
			t.Errorf("%s: %d, want %d", line, got, want)
		}
	}
}

func TestMemoryInStats(t *testing.T) {
	for stats, want := range map[string]int64{
		"796KiB / 64MiB\n":                 796 << 10,
		"1.5 GiB / 7.787 GiB":              3 << 29,
		"\x1b[2J\x1b[1;1H52.2MB / 8.3GB\n": 52_200_000,
		"-- / --":                          0,
		"0B / 0B":                          0,
		"":                                 0,
	} {
		if got, err := memoryIn(stats); got != want || (err != nil) != (want == 0) {
			t.Errorf("%q: %d, %v", stats, got, err)
		}
	}
}

func script(t *testing.T, name, body string) string {
	path := filepath.Join(t.TempDir(), name)
	must(t, os.WriteFile(path, []byte("#!/bin/sh\n"+body+"\n"), 0o700))
	return path
}

func TestAContainersPidIsBelievedOnlyInItsCgroup(t *testing.T) {
	server, _ := shell(t, keeper(t), "", `sleep 300 & echo 1; wait`, 1)
	docker := script(t, "docker", fmt.Sprintf(`case $1 in
		run) exec sleep 300;;
		ps) [ -e "$0.removed" ] || echo c0ffee;;
		inspect) echo '[{"Id": "c0ffee", "State": {"Running": true, "Pid": %d}}]';;
		stats) echo '335MiB / 8GiB';;
		rm) : >"$0.removed";;
		esac`, server.PID()))
	k := keeper(t)
	argv, err := k.Contain(Command{Argv: []string{docker, "run", "image"}}, false)
	must(t, err)
	client, err := k.Start(Command{Argv: argv, Owner: "server"})
	must(t, err)
	eventually(t, "the client runs", func() bool { return programName(client.PID()) == "sleep" })
	if u, err := Measure(client.PID()); err != nil || u != (Usage{RSS: 335 << 20}) {
		t.Errorf("on another kernel: %+v, %v", u, err)
	}

	defer func(read func(int) string) { cgroupOf = read }(cgroupOf)
	cgroupOf = func(pid int) string { return "0::/system.slice/docker-c0ffee.scope " + strconv.Itoa(pid) }
	if u, err := Measure(client.PID()); err != nil || u.Children != 1 || u.Descriptors == 0 || u.RSS > 100<<20 {
		t.Errorf("on this kernel: %+v, %v", u, err)
	}
	if _, err := k.RemoteSockets(); err == nil {
		t.Error("its sockets count as seen")
	}
	must(t, k.End("server"))
	if _, err := os.Stat(docker + ".removed"); err != nil {
		t.Errorf("End left the container: %v", err)
	}
}

func TestAServerBehindAClientThatWeDidNotLabelIsNotMeasured(t *testing.T) {
	docker := script(t, "docker", "sleep 300 & echo 1; wait")
	p, _ := shell(t, keeper(t), "", docker+" run image; true", 1)
	if _, err := Measure(p.PID()); err == nil || !strings.Contains(err.Error(), "behind docker") || CanTerminate(p.PID()) == nil {
		t.Errorf("the client was taken for the server: %v", err)
	}
}

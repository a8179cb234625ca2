package main

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// pack makes a release for every platform, in which each program is what content returns.
func pack(t *testing.T, content func(platform) string) (dist string) {
	args, built, source := []string{"v1.2.3-rc.1"}, fstest.MapFS{}, fstest.MapFS{}
	for _, p := range platforms {
		args, built[p.goName+"/"+p.program()] = append(args, p.goName), &fstest.MapFile{Data: []byte(content(p))}
	}
	for _, name := range strings.Fields("LICENSE README.md CHANGELOG.md docs/run.md examples/scenarios/a.yaml examples/contracts/a.yaml") {
		source[name] = &fstest.MapFile{Data: []byte(name)}
	}
	r, err := parse(args)
	must(t, err)
	r.source, r.built, dist = source, built, t.TempDir()
	must(t, r.write(dist))
	return dist
}

func unpack(t *testing.T, path string) map[string]file {
	data, err := os.ReadFile(path)
	must(t, err)
	members := map[string]file{}
	add := func(name string, mode os.FileMode, content io.Reader) {
		data, err := io.ReadAll(content)
		must(t, err)
		members[name] = file{name, data, mode&0o111 == 0o111}
	}
	if !strings.HasSuffix(path, "gz") {
		archive, err := zip.NewReader(bytes.NewReader(data), int64(len(data)))
		must(t, err)
		for _, f := range archive.File {
			content, err := f.Open()
			must(t, err)
			add(f.Name, f.Mode(), content)
		}
		return members
	}
	plain, err := gzip.NewReader(bytes.NewReader(data))
	must(t, err)
	for archive := tar.NewReader(plain); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return members
		}
		must(t, err)
		add(header.Name, header.FileInfo().Mode(), archive)
	}
}

func TestEachPackageHoldsItsPlatformsProgram(t *testing.T) {
	dist := pack(t, func(p platform) string { return p.goName })
	const python = "mcpquake-1.2.3rc1"
	for _, c := range []struct{ platform, archive, npm, wheel, program string }{
		{"linux/amd64", "linux_amd64.tar.gz", "linux-x64", "manylinux_2_17_x86_64.manylinux2014_x86_64.musllinux_1_1_x86_64", "mcpquake"},
		{"linux/arm64", "linux_arm64.tar.gz", "linux-arm64", "manylinux_2_17_aarch64.manylinux2014_aarch64.musllinux_1_1_aarch64", "mcpquake"},
		{"darwin/amd64", "darwin_amd64.tar.gz", "darwin-x64", "macosx_12_0_x86_64", "mcpquake"},
		{"darwin/arm64", "darwin_arm64.tar.gz", "darwin-arm64", "macosx_12_0_arm64", "mcpquake"},
		{"windows/amd64", "windows_amd64.zip", "win32-x64", "win_amd64", "mcpquake.exe"},
		{"windows/arm64", "windows_arm64.zip", "win32-arm64", "win_arm64", "mcpquake.exe"},
	} {
		folder, _, _ := strings.Cut(c.archive, ".")
		npm, wheel := "mcpquake-"+c.npm+"-1.2.3-rc.1.tgz", python+"-py3-none-"+c.wheel+".whl"
		for name, inside := range map[string]string{"mcpquake_v1.2.3-rc.1_" + c.archive: "mcpquake_v1.2.3-rc.1_" + folder, npm: "package", wheel: python + ".data/scripts"} {
			if program := unpack(t, filepath.Join(dist, name))[inside+"/"+c.program]; string(program.data) != c.platform || !program.executable {
				t.Errorf("%s holds %+v", name, program)
			}
		}
		if m := manifestOf(t, filepath.Join(dist, npm)); m.Name != "@mcpquake/"+c.npm || m.OS[0]+"-"+m.CPU[0] != c.npm {
			t.Errorf("%s: %+v", npm, m)
		}
		if m := manifestOf(t, filepath.Join(dist, "mcpquake-1.2.3-rc.1.tgz")); m.OptionalDependencies["@mcpquake/"+c.npm] != "1.2.3-rc.1" {
			t.Errorf("the launcher does not ask for %s: %+v", c.npm, m)
		}
		members := unpack(t, filepath.Join(dist, wheel))
		record := string(members[python+".dist-info/RECORD"].data)
		delete(members, python+".dist-info/RECORD")
		for name, f := range members {
			sum := sha256.Sum256(f.data)
			if !strings.Contains(record, fmt.Sprintf("%s,sha256=%s,%d\n", name, base64.RawURLEncoding.EncodeToString(sum[:]), len(f.data))) {
				t.Errorf("the RECORD of %s lacks %s", wheel, name)
			}
		}
	}
}

type manifest struct {
	Name                          string
	OS, CPU                       []string
	Scripts, OptionalDependencies map[string]string
}

func manifestOf(t *testing.T, path string) (m manifest) {
	must(t, json.Unmarshal(unpack(t, path)["package/package.json"].data, &m))
	if m.Scripts != nil {
		t.Errorf("%s has scripts: %v", m.Name, slices.Collect(maps.Keys(m.Scripts)))
	}
	return m
}

func TestTheChecksumsCoverEveryFileAndRepeat(t *testing.T) {
	const name = "mcpquake_v1.2.3-rc.1_checksums.txt"
	same := func(platform) string { return "program" }
	sums, err := os.ReadFile(filepath.Join(pack(t, same), name))
	must(t, err)
	again, _ := filepath.Glob(filepath.Join(pack(t, same), "*"))
	if len(again) != 3*len(platforms)+2 {
		t.Errorf("wrote %v", again)
	}
	for _, path := range again {
		data, err := os.ReadFile(path)
		must(t, err)
		if base := filepath.Base(path); base != name && !bytes.Contains(sums, fmt.Appendf(nil, "%x  %s\n", sha256.Sum256(data), base)) {
			t.Errorf("no checksum fits %s", base)
		}
	}
}

func TestVersions(t *testing.T) {
	for given, python := range map[string]string{"1.2.3": "1.2.3", "v0.1.0-beta.2": "0.1.0b2", "0.0.0-my-Check": "0.0.0.dev0+my.check",
		"1.2": "", "01.2.3": "", "1.2.3 x": "", "../1.2.3": ""} {
		if v, err := parseVersion(given); v.python != python || (err == nil) != (python != "") {
			t.Errorf("%s: got %+v, %v", given, v, err)
		}
	}
	if _, err := parse([]string{"1.2.3", "linux/x64"}); err == nil {
		t.Error("an unknown platform is accepted")
	}
}

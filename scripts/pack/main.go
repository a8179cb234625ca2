// Command pack turns built programs into the files of a release. scripts/release runs it, at the top of the repository.
package main

import (
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const (
	project = "mcpquake"
	summary = "Finds what will go wrong with an MCP server, gateway or client in production"
	home    = "https://github.com/mcpquake/mcpquake"
)

// platform is one target, as Go, npm and Python name it.
type platform struct{ goName, npmOS, npmCPU, wheelTag string }

// The Linux programs are static, so they suit any C library. Go 1.26 needs macOS 12.
var platforms = []platform{
	{"linux/amd64", "linux", "x64", "manylinux_2_17_x86_64.manylinux2014_x86_64.musllinux_1_1_x86_64"},
	{"linux/arm64", "linux", "arm64", "manylinux_2_17_aarch64.manylinux2014_aarch64.musllinux_1_1_aarch64"},
	{"darwin/amd64", "darwin", "x64", "macosx_12_0_x86_64"},
	{"darwin/arm64", "darwin", "arm64", "macosx_12_0_arm64"},
	{"windows/amd64", "win32", "x64", "win_amd64"},
	{"windows/arm64", "win32", "arm64", "win_arm64"},
}

func (p platform) program() string {
	if p.npmOS == "win32" {
		return project + ".exe"
	}
	return project
}

// release is what to pack.
type release struct {
	version   version
	platforms []platform
	// source is the repository, and built has the programs under OS/ARCH.
	source, built fs.FS
}

func main() {
	check := flag.Bool("check", false, "only check the arguments")
	built := flag.String("built", "", "the folder that has the programs under OS/ARCH")
	dist := flag.String("dist", "dist", "the folder to write to")
	flag.Parse()
	r, err := parse(flag.Args())
	if err == nil && !*check {
		r.source, r.built = os.DirFS("."), os.DirFS(*built)
		err = r.write(*dist)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "release:", err)
		os.Exit(2)
	}
}

func parse(args []string) (r release, err error) {
	if len(args) < 2 {
		return r, errors.New("give a version, and at least one OS/ARCH")
	}
	for _, name := range args[1:] {
		i := slices.IndexFunc(platforms, func(p platform) bool { return p.goName == name })
		if i < 0 {
			return r, fmt.Errorf("unknown platform %q; give linux, darwin or windows, then /amd64 or /arm64", name)
		}
		r.platforms = append(r.platforms, platforms[i])
	}
	r.version, err = parseVersion(args[0])
	return r, err
}

// write saves each package, and then the checksums of all.
func (r release) write(dist string) error {
	if err := os.MkdirAll(dist, 0o777); err != nil {
		return err
	}
	var sums strings.Builder
	save := func(packed file, err error) error {
		if err != nil {
			return err
		}
		fmt.Fprintf(&sums, "%x  %s\n", sha256.Sum256(packed.data), packed.name)
		return os.WriteFile(filepath.Join(dist, packed.name), packed.data, 0o666)
	}
	for _, p := range r.platforms {
		for _, pack := range []func(platform) (file, error){r.archive, r.npmProgram, r.wheel} {
			if err := save(pack(p)); err != nil {
				return err
			}
		}
	}
	if err := save(r.npmLauncher()); err != nil {
		return err
	}
	fmt.Print(sums.String())
	return os.WriteFile(filepath.Join(dist, project+"_"+r.version.given+"_checksums.txt"), []byte(sums.String()), 0o666)
}

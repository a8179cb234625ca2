package main

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"errors"
	"io/fs"
	"path"
	"strings"
	"time"
)

// file is a package, or a member of one.
type file struct {
	name       string
	data       []byte
	executable bool
}

func (f file) mode() fs.FileMode {
	if f.executable {
		return 0o755
	}
	return 0o644
}

// stamp is every member's time, so that the same source gives the same checksums.
var stamp = time.Date(2000, time.January, 1, 0, 0, 0, 0, time.UTC)

// archive has every program, the manual and the examples.
func (r release) archive(p platform) (file, error) {
	files, err := read(r.built, p.goName)
	if err != nil {
		return file{}, err
	}
	for i, f := range files {
		files[i].name, files[i].executable = path.Base(f.name), true
	}
	texts, err := read(r.source, "LICENSE", "README.md", "CHANGELOG.md", "docs", "examples/scenarios", "examples/contracts")
	if err != nil {
		return file{}, err
	}
	name := project + "_" + r.version.given + "_" + strings.ReplaceAll(p.goName, "/", "_")
	if p.npmOS == "win32" {
		return zipped(name+".zip", under(name, append(files, texts...)))
	}
	return tarred(name+".tar.gz", under(name, append(files, texts...)))
}

// read returns the files at and below the roots.
func read(tree fs.FS, roots ...string) (files []file, err error) {
	for _, root := range roots {
		err = errors.Join(err, fs.WalkDir(tree, root, func(name string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() {
				return err
			}
			data, err := fs.ReadFile(tree, name)
			files = append(files, file{name: name, data: data})
			return err
		}))
	}
	return files, err
}

func (r release) program(p platform) (file, error) {
	data, err := fs.ReadFile(r.built, path.Join(p.goName, p.program()))
	return file{p.program(), data, true}, err
}

func under(folder string, files []file) (moved []file) {
	for _, f := range files {
		moved = append(moved, file{path.Join(folder, f.name), f.data, f.executable})
	}
	return moved
}

func tarred(name string, files []file) (file, error) {
	var out bytes.Buffer
	compressed := gzip.NewWriter(&out)
	w := tar.NewWriter(compressed)
	for _, f := range files {
		if err := w.WriteHeader(&tar.Header{Name: f.name, Size: int64(len(f.data)), Mode: int64(f.mode()), ModTime: stamp}); err != nil {
			return file{}, err
		}
		if _, err := w.Write(f.data); err != nil {
			return file{}, err
		}
	}
	err := errors.Join(w.Close(), compressed.Close())
	return file{name: name, data: out.Bytes()}, err
}

func zipped(name string, files []file) (file, error) {
	var out bytes.Buffer
	w := zip.NewWriter(&out)
	for _, f := range files {
		header := &zip.FileHeader{Name: f.name, Method: zip.Deflate, Modified: stamp}
		header.SetMode(f.mode())
		member, err := w.CreateHeader(header)
		if err != nil {
			return file{}, err
		}
		if _, err := member.Write(f.data); err != nil {
			return file{}, err
		}
	}
	err := w.Close()
	return file{name: name, data: out.Bytes()}, err
}

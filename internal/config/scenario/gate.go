package scenario

import (
	"cmp"
	"errors"
	"os/exec"
	"path/filepath"
)

func (b *builder) gate() error {
	d := b.document
	switch {
	case d.Base.Given() != d.Head.Given():
		return refuse("a gate compares two commands; give both --base and --head", d.Base, d.Head)
	case d.BaseDriver.Given() != d.HeadDriver.Given():
		return refuse("a gate compares two builds; give both --base-driver and --head-driver", d.BaseDriver, d.HeadDriver)
	case !d.Base.Given() && !d.BaseDriver.Given():
		return errors.New("gate needs two sides; give --base CMD and --head CMD, or --base-driver and --head-driver")
	}
	base, head := d.server, d.server
	if d.Base.Given() {
		// A file's server is the one that run and soak use; the two sides stand in for it.
		drop(&base.Command)
		drop(&base.Config)
		drop(&base.Entry)
		if err := refuse("--base and --head already give the servers; remove this", base.Command, base.Config); err != nil {
			return err
		}
		head = base
		base.Command, head.Command = d.Base, d.Head
	}
	b.Upstreams = make([]Upstream, 1)
	var errs [4]error
	b.Upstreams[0], errs[0] = b.upstream(base, b.name)
	b.Gate.Head, errs[1] = b.upstream(head, b.name)
	b.Gate.BaseDriver, errs[2] = b.findProgram(d.BaseDriver)
	b.Gate.HeadDriver, errs[3] = b.findProgram(d.HeadDriver)
	return cmp.Or(errs[:]...)
}

// findProgram returns the absolute path of a build of mcpquake, or "" if none was named.
func (b *builder) findProgram(name at[program]) (string, error) {
	if !name.Given() || b.remote {
		return string(name.Value), nil
	}
	found, err := exec.LookPath(string(name.Value))
	if err != nil {
		return "", name.Errorf("cannot run %s; give the path of a build of mcpquake, such as ./mcpquake", name.Value)
	}
	return filepath.Abs(found)
}

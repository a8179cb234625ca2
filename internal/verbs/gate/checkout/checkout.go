// Package checkout copies a commit, or the working files, out of a git repository. It only reads the repository.
package checkout

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mcpquake/mcpquake/internal/base/text"
)

// Repository is the user's checkout.
type Repository struct {
	// Root has no symbolic link in it.
	Root string
	// local names the variables by which git finds a repository. A hook has them set, and a copy must not see them.
	local []string
	run   func(*exec.Cmd) error
}

// Find returns the repository that dir is in. Every git command goes through run.
func Find(ctx context.Context, dir string, run func(*exec.Cmd) error) (*Repository, error) {
	r := &Repository{run: run}
	local, err := r.git(ctx, dir, nil, "rev-parse", "--local-env-vars")
	if err != nil {
		return nil, err
	}
	r.local = strings.Fields(local)
	root, err := r.git(ctx, dir, nil, "rev-parse", "--show-toplevel")
	if err != nil {
		return nil, err
	}
	r.Root, err = filepath.EvalSymlinks(root)
	return r, err
}

// Resolve returns the commit that ref names.
func (r *Repository) Resolve(ctx context.Context, ref string) (string, error) {
	commit, err := r.git(ctx, r.Root, nil, "rev-parse", "--verify", "--quiet", "--end-of-options", ref+"^{commit}")
	if err != nil {
		return "", fmt.Errorf("this repository has no commit %s; a CI job may have to fetch it first, and name it like origin/main", text.Line(ref, 100))
	}
	return commit, nil
}

// CopyCommit fills the new folder dir. It is not one of git's own worktrees, of which a run that is killed would leave a record.
func (r *Repository) CopyCommit(ctx context.Context, commit, dir string) error {
	if err := r.borrow(ctx, commit, dir); err != nil {
		return err
	}
	// The user's repository does the writing, so that its filters apply and a partial clone can fetch.
	_, err := r.git(ctx, r.Root, []string{"GIT_INDEX_FILE=" + filepath.Join(dir, ".git", "index")}, "--work-tree", dir,
		"-c", "core.sparseCheckout=false", "-c", "core.splitIndex=false", "read-tree", "--reset", "-u", "--no-recurse-submodules", commit)
	return err
}

// CopyWorkingFiles fills the new folder dir with the files that git does not ignore, as they are now.
func (r *Repository) CopyWorkingFiles(ctx context.Context, dir string) error {
	commit, err := r.Resolve(ctx, "HEAD")
	if err != nil {
		return err
	}
	if err := r.borrow(ctx, commit, dir); err != nil {
		return err
	}
	if _, err := r.git(ctx, dir, nil, "read-tree", commit); err != nil {
		return err
	}
	names, err := r.git(ctx, r.Root, nil, "ls-files", "-z", "--cached", "--others", "--exclude-standard", "--deduplicate")
	if err != nil {
		return err
	}
	for name := range strings.FieldsFuncSeq(names, func(c rune) bool { return c == 0 }) {
		if r.beyondLink(name) {
			continue
		}
		if err := copyFile(filepath.Join(r.Root, name), filepath.Join(dir, name)); err != nil {
			return err
		}
	}
	return nil
}

// beyondLink is true of a tracked file whose folder has become a link. Its copy would be written through that, over the user's own.
func (r *Repository) beyondLink(name string) bool {
	for dir := filepath.Dir(name); dir != "."; dir = filepath.Dir(dir) {
		if info, err := os.Lstat(filepath.Join(r.Root, dir)); err == nil && info.Mode()&fs.ModeSymlink != 0 {
			return true
		}
	}
	return false
}

// borrow makes dir a repository of its own at the commit, which reads the user's objects. A build may ask git for its version.
func (r *Repository) borrow(ctx context.Context, commit, dir string) error {
	facts, err := r.git(ctx, r.Root, nil, "rev-parse", "--show-object-format", "--path-format=absolute", "--git-common-dir")
	if err != nil {
		return err
	}
	format, common, _ := strings.Cut(facts, "\n")
	if _, err := r.git(ctx, filepath.Dir(dir), nil, "init", "--quiet", "--template=", "--object-format="+format, dir); err != nil {
		return err
	}
	own := filepath.Join(dir, ".git")
	return errors.Join(
		os.WriteFile(filepath.Join(own, "objects", "info", "alternates"), []byte(filepath.Join(common, "objects")+"\n"), 0o666),
		copyFile(filepath.Join(common, "shallow"), filepath.Join(own, "shallow")),
		r.detach(ctx, commit, dir))
}

func (r *Repository) detach(ctx context.Context, commit, dir string) error {
	_, err := r.git(ctx, dir, nil, "update-ref", "--no-deref", "HEAD", commit)
	return err
}

// copyFile passes over a file that has been deleted, and leaves a submodule empty, as a commit's copy does.
func copyFile(from, to string) error {
	info, err := os.Lstat(from)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err := errors.Join(err, os.MkdirAll(filepath.Dir(to), 0o777)); err != nil {
		return err
	}
	switch {
	case info.IsDir():
		return os.MkdirAll(to, 0o777)
	case info.Mode()&fs.ModeSymlink != 0:
		target, err := os.Readlink(from)
		return errors.Join(err, os.Symlink(target, to))
	case info.Mode().IsRegular():
		data, err := os.ReadFile(from)
		return errors.Join(err, os.WriteFile(to, data, info.Mode().Perm()))
	}
	return nil
}

// Outside takes out of env what would lead git to this repository.
func (r *Repository) Outside(env []string) []string {
	return slices.DeleteFunc(env, func(pair string) bool {
		name, _, _ := strings.Cut(pair, "=")
		return slices.Contains(r.local, name)
	})
}

func (r *Repository) git(ctx context.Context, dir string, env []string, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, "git", append([]string{"-c", "core.hooksPath=" + os.DevNull, "-c", "core.fsmonitor=false"}, args...)...)
	var out, said bytes.Buffer
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = dir, append(r.Outside(os.Environ()), env...), &out, &said
	err := r.run(cmd)
	if err != nil && said.Len() > 0 {
		err = fmt.Errorf("git: %s", text.Line(said.String(), 300))
	}
	return strings.TrimSuffix(out.String(), "\n"), err
}

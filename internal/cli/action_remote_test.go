//go:build unix

package cli

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
)

func needs(t *testing.T, programs ...string) {
	for _, program := range programs {
		if _, err := exec.LookPath(program); err != nil {
			t.Skip("needs", program)
		}
	}
}

func TestTheActionTakesTheReleaseOfItsOwnCommit(t *testing.T) {
	t.Parallel()
	needs(t, "curl", "sha256sum")
	server := t.TempDir()
	setup := exec.Command("sh", "-ec", `mkdir -p o/r; cd o/r; git init -q -b main
		git() { command git -c user.name=t -c user.email=t@example.test -c commit.gpgsign=false -c tag.gpgsign=false "$@"; }
		for v in 1.0.0 1.1.0 1.2.0; do
			git commit -q --allow-empty -m $v; git tag -a -m $v v$v; n=mcpquake_${v}_linux_amd64
			mkdir -p releases/download/v$v/$n
			(cd releases/download/v$v; echo $v >$n/mcpquake; tar -czf $n.tar.gz $n; sha256sum $n.tar.gz >mcpquake_${v}_checksums.txt)
		done
		git commit -q --allow-empty -m later; git tag v1 'v1.0.0^{}'
		echo >>releases/download/v1.1.0/mcpquake_1.1.0_linux_amd64.tar.gz; rm -r releases/download/v1.2.0
		git rev-parse v1`)
	setup.Dir = server
	commit, err := setup.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %s", err, commit)
	}
	for ref, want := range map[string]struct {
		code    int
		program string
	}{"v1.0.0": {0, "1.0.0\n"}, "v1": {0, "1.0.0\n"}, strings.TrimSpace(string(commit)): {0, "1.0.0\n"}, "v1.1.0": {2, ""}, "v1.2.0": {}, "main": {}, "gone": {}, "": {}} {
		binary := filepath.Join(t.TempDir(), "new", "mcpquake")
		code, outputs, _ := step(t, "download", "", "", "GITHUB_SERVER_URL=file://"+server, "MCPQUAKE_REPOSITORY=o/r", "MCPQUAKE_REF="+ref,
			"MCPQUAKE_BINARY="+binary, "GITHUB_OUTPUT="+binary+".outputs")
		program, _ := os.ReadFile(binary)
		said, _ := os.ReadFile(binary + ".outputs")
		if code != want.code || string(program) != want.program || (outputs+string(said) == "fetched=true\n") != (want.program != "") {
			t.Errorf("%q: exit %d, with the program %q and the outputs %q", ref, code, program, said)
		}
	}
}

type comment struct {
	ID   int               `json:"id"`
	Body string            `json:"body"`
	User map[string]string `json:"user"`
}

func TestTheActionKeepsOneCommentUpToDate(t *testing.T) {
	t.Parallel()
	needs(t, "curl", "jq")
	var mu sync.Mutex
	// A whole page of other people's comes first.
	comments := make([]comment, 100)
	routes := http.NewServeMux()
	routes.HandleFunc("GET /repos/o/r/issues/7/comments", func(w http.ResponseWriter, r *http.Request) {
		page, _ := strconv.Atoi(r.FormValue("page"))
		_ = json.NewEncoder(w).Encode(comments[min(100*(page-1), len(comments)):min(100*page, len(comments))])
	})
	routes.HandleFunc("POST /repos/o/r/issues/7/comments", func(_ http.ResponseWriter, r *http.Request) {
		comments = append(comments, comment{ID: len(comments), User: map[string]string{"type": "Bot"}})
		_ = json.NewDecoder(r.Body).Decode(&comments[len(comments)-1])
	})
	routes.HandleFunc("PATCH /repos/o/r/issues/comments/{id}", func(_ http.ResponseWriter, r *http.Request) {
		id, _ := strconv.Atoi(r.PathValue("id"))
		_ = json.NewDecoder(r.Body).Decode(&comments[id])
	})
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		if r.Header.Get("Authorization") != "Bearer may-write" {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		routes.ServeHTTP(w, r)
	}))
	defer api.Close()
	saved, _ := filepath.Abs("../../results/testdata/format1")
	post := func(name, results, token string, wantCount int, wantLast string) {
		t.Helper()
		code, _, _ := step(t, "comment", "gate", "", "GITHUB_API_URL="+api.URL, "GITHUB_SERVER_URL="+api.URL, "GITHUB_REPOSITORY=o/r", "GITHUB_RUN_ID=1",
			"GITHUB_WORKFLOW=ci", "GITHUB_JOB=gate", "MCPQUAKE_PULL=7", "MCPQUAKE_COMMENT="+name, "MCPQUAKE_RESULTS="+results, "MCPQUAKE_TOKEN="+token, "no_proxy=*")
		mu.Lock()
		defer mu.Unlock()
		if last := comments[len(comments)-1].Body; code != 0 || len(comments) != wantCount || !strings.Contains(last, wantLast) {
			t.Fatalf("exit %d, and %d comments, of which the last is %q", code, len(comments), last)
		}
		// Somebody copies the mark.
		comments[0].Body = comments[len(comments)-1].Body
	}
	post("true", saved, "may-write", 101, "fail: mcpquake run")
	post("true", "", "may-write", 101, "gave no result")
	post("true", saved, "from-a-fork", 101, "gave no result")
	post("another", saved, "may-write", 102, "fail: mcpquake run")

	result, err := os.ReadFile(filepath.Join(saved, "result.json"))
	if err != nil {
		t.Fatal(err)
	}
	calling := filepath.Join(t.TempDir(), "result.json")
	if err := os.WriteFile(calling, []byte(strings.ReplaceAll(string(result), `"summary": "`, `"summary": "@team `)), 0o600); err != nil {
		t.Fatal(err)
	}
	post("another", filepath.Dir(calling), "may-write", 102, "@&#8288;team")
}

package explore

import (
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mcpquake/mcpquake/internal/engine/play"
	"github.com/mcpquake/mcpquake/results/journal"
)

func repertoire(change func(*Repertoire)) Repertoire {
	call := play.Step{Do: journal.DoCall, Tool: "it's", Args: []byte(`{"note":"{{id}} $(x) '"}`), Manner: journal.Steady}
	slow := play.Step{Do: journal.DoCall, Tool: "slow", Usual: play.Duration(time.Second)}
	large := play.Step{Do: journal.DoCall, Tool: "it's", Args: []byte(`{"note":"{{fill}}"}`), Manner: journal.Large, Fill: 70_000}
	r := Repertoire{Revisions: []string{"2025-11-25", "2026-07-28"}, Streamable: true, Stateful: true, Several: true, Strangers: true, Users: 2,
		Ours: true, Calls: []play.Step{call, slow}, Extremes: []play.Step{large}, Patience: 5 * time.Second,
		Mistakes: []play.Step{{Do: journal.DoRequest, Manner: journal.Wrong, Method: "prompts/get"}}}
	change(&r)
	return r
}

func drawn(r Repertoire, seed uint64, n int) (all []play.History) {
	for s := newSearch(r, seed); len(all) < n; {
		h, _ := s.next()
		all = append(all, h)
	}
	return all
}

func TestHistoriesAreSeededLegalAndKeepToTheirRepertoire(t *testing.T) {
	for name, c := range map[string]struct {
		change     func(*Repertoire)
		has, lacks string
	}{
		"HTTP":     {func(*Repertoire) {}, "cancel,hang-up,resume,drop,delete,leave,restart,signal,open half,call borrowed,call large,tear,list early,open text-ids,notify wrong", "close-stdin,stall"},
		"stdio":    {func(r *Repertoire) { r.Stdio, r.Streamable, r.Stateful, r.Several = true, false, false, false }, "cancel,close-stdin,close-stdout,signal,stall,open capable,listen,close-stderr", "tear,drop,hang-up,delete,leave,restart"},
		"gentle":   {func(r *Repertoire) { r.Gentle, r.Ours, r.Extremes = true, false, nil }, "cancel,drop,delete", "leave,restart,signal,open half,call large,tear,notify wrong"},
		"no tools": {func(r *Repertoire) { r.Calls, r.Extremes, r.Mistakes = nil, nil, nil }, "cancel,list", "call,request wrong"},
	} {
		histories, kinds := drawn(repertoire(c.change), 1, 80), map[string]bool{}
		for _, h := range histories {
			saved := File{Check: "server-answers", History: h}
			var loaded File
			if err := loaded.decode(saved.Encode()); err != nil || !reflect.DeepEqual(loaded.History, h) {
				t.Fatalf("%s: %v, of:\n%s", name, err, saved.Encode())
			}
			for _, step := range h.Steps {
				kinds[kindOf(step)] = true
			}
		}
		for kind := range strings.SplitSeq(c.has+","+c.lacks, ",") {
			if kinds[kind] != slices.Contains(strings.Split(c.has, ","), kind) {
				t.Errorf("%s: that it has %q is %t", name, kind, kinds[kind])
			}
		}
		if !reflect.DeepEqual(histories[:20], drawn(repertoire(c.change), 1, 20)) || reflect.DeepEqual(histories[:20], drawn(repertoire(c.change), 2, 20)) {
			t.Errorf("%s: the histories do not follow the seed", name)
		}
	}
}

func TestTheFirstSecondsReachTheMomentsThatBugsNeed(t *testing.T) {
	quarter := func(r *Repertoire) {
		r.Revisions, r.Calls[1].Usual, r.Startup = r.Revisions[:1], play.Duration(250*time.Millisecond), 100*time.Millisecond
	}
	for seed := range uint64(3) {
		s := newSearch(repertoire(quarter), seed)
		for spent := time.Duration(0); spent < 20*time.Second; {
			h, _ := s.next()
			_, lasts := s.foresee(h)
			spent += lasts + 300*time.Millisecond
		}
		for _, want := range []situation{
			{kind: "cancel in mid-call", circumstance: "again"}, {kind: "hang-up in mid-call", circumstance: "calm"},
			{kind: "resume afterwards", circumstance: "overtaken"}, {kind: "signal", circumstance: "a stream"},
			{kind: "listen begun", circumstance: "dropped"}, {kind: "call begun", circumstance: "a crowd"},
			{kind: "ping", circumstance: "lost"}, {kind: "request unknown", circumstance: "calm"},
		} {
			if !s.situations[want] {
				t.Errorf("seed %d did not reach %v", seed, want)
			}
		}
	}
}

func TestAServerThatWorksInTurnIsGivenNoMoreThanFitsTheTimeout(t *testing.T) {
	for _, c := range []struct{ timeout, listing time.Duration }{{10 * time.Second, 500 * time.Millisecond}, {2 * time.Second, 0}, {400 * time.Millisecond, 0}} {
		s := newSearch(repertoire(func(r *Repertoire) {
			r.Stdio, r.Streamable, r.Several, r.Patience = true, false, false, c.timeout/4
			r.Calls, r.Extremes[0].Usual = r.Calls[:1], play.Duration(5*time.Millisecond)
		}), 1)
		s.listing = c.listing
		for seed := range uint64(2000) {
			var queue time.Duration
			for _, step := range s.draw([]uint64{seed, seed}).Steps {
				switch times := time.Duration(max(step.Times, 1)); {
				case step.Do == journal.DoStall:
					queue += time.Duration(step.For)
				case step.Do == journal.DoList && step.Name != "":
					queue += times * c.listing
				default:
					queue += times * time.Duration(step.Usual)
				}
			}
			if queue > c.timeout {
				t.Fatalf("%+v: seed %d queues %s of work", c, seed, queue)
			}
		}
	}
}

func TestWhatIsKnownToBreakTheServerIsAvoided(t *testing.T) {
	s := newSearch(repertoire(func(*Repertoire) {}), 1)
	crash := Finding{History: play.History{Steps: []play.Step{{Do: journal.DoOpen}, list.Named("x"), play.Of("x", journal.DoCancel), ping}}}
	crash.Story.Repeats = 1
	s.heed(map[string]Finding{"server-stays-up": crash})
	for range 40 {
		if h, _ := s.next(); slices.ContainsFunc(h.Steps, func(step play.Step) bool { return step.Do == journal.DoCancel }) {
			t.Fatalf("it cancels again: %v", h)
		}
	}
}

func TestShrinkingKeepsJustTheCause(t *testing.T) {
	cause := []play.Step{{Do: journal.DoOpen}, {Do: journal.DoListen}, {Do: journal.DoDelete}}
	for seed := range uint64(20) {
		random, steps := rand.New(rand.NewPCG(seed, 0)), slices.Clone(cause)
		for range 40 {
			steps = slices.Insert(steps, 1+random.IntN(len(steps)), ping)
		}
		shows := func(h play.History, _ bool) (Finding, bool) {
			return Finding{History: h}, len(slices.DeleteFunc(slices.Clone(h.Steps), func(step play.Step) bool { return step.Do == journal.DoPing })) == len(cause)
		}
		found := shortest(Finding{History: play.History{Steps: steps}}, shows, time.Now().Add(time.Hour))
		if !reflect.DeepEqual(found.Steps, cause) || found.Story.Repeats != 3 || found.Story.Tries != 3 {
			t.Errorf("seed %d: %+v", seed, found)
		}
	}
}

func TestWhatShowsOnlyOnAUsedServerIsNotTakenForShorter(t *testing.T) {
	original := Finding{History: play.History{Steps: []play.Step{{Do: journal.DoOpen}, list, ping}}}
	found := shortest(original, func(h play.History, fresh bool) (Finding, bool) {
		return Finding{History: h}, !fresh || len(h.Steps) == 3
	}, time.Now().Add(time.Hour))
	never := shortest(original, func(play.History, bool) (Finding, bool) { return Finding{}, false }, time.Now().Add(time.Hour))
	if len(found.Steps) != 3 || found.Story.Repeats == 0 || never.Story.Repeats != 0 || never.Story.Tries != 3 {
		t.Errorf("got %+v, and %+v", found, never)
	}
}

func TestAFileThatCannotBePlayedSaysWhy(t *testing.T) {
	const head = `{"mcpquake_steps":1,"check":"server-answers","revision":"2025-11-25","steps":[{"do":"open"}`
	for content, want := range map[string]string{
		"\ufeff" + head + "]}\r\n":                      "",
		`{"verdict":"fail"}`:                            "no file of steps",
		`{"mcpquake_steps":2}`:                          "newer mcpquake",
		head + "]} and more":                            "invalid character",
		head + `,{"do":"jump"}]}`:                       `step 2: there is no step "jump"`,
		head + `,{"do":"ping","on":"b"}]}`:              "b has not been opened",
		head + `,{"do":"cancel","of":"x"}]}`:            "earlier step",
		head + `,{"do":"idle","for":"soon"}]}`:          "no duration",
		head + `,{"do":"idle","for":"9h"}]}`:            "limit",
		head + `,{"do":"call","tol":"x"}]}`:             "tol",
		strings.Replace(head, "answers", "x", 1) + "]}": "server-x",
	} {
		path := filepath.Join(t.TempDir(), "steps.json")
		if err := os.WriteFile(path, []byte(content), 0o666); err != nil {
			t.Fatal(err)
		}
		if _, err := Load(path); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %v, want %q", content, err, want)
		}
	}
}

func TestAScriptLeavesOutTheHandshakeThatItsHistoryDid(t *testing.T) {
	steps := []play.Step{{Do: journal.DoOpen}, play.On("b", journal.DoOpen).In(journal.Early), list.At("b").In(journal.Early)}
	script := string(File{History: play.History{Revision: "2025-11-25", Steps: steps}}.Script(""))
	if strings.Count(script, `"initialize"`) != 1 || strings.Count(script, "(send b ") != 1 {
		t.Errorf("got:\n%s", script)
	}
}

func TestAScriptKeepsTheServersWordsAsText(t *testing.T) {
	if _, err := exec.LookPath("bash"); err != nil {
		t.Skip("there is no bash")
	}
	var all string
	for _, h := range drawn(repertoire(func(*Repertoire) {}), 1, 30) {
		all += string(File{Check: "server-answers", History: h}.Script("it said\n) ' \" `"))
	}
	parser := exec.Command("bash", "-n")
	parser.Stdin = strings.NewReader(all)
	if out, err := parser.CombinedOutput(); err != nil {
		t.Errorf("%v: %s", err, out)
	}
}

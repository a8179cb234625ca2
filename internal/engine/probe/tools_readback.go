package probe

// This file finds the read that shows what a tool has written.

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/internal/base/toolargs"
	"github.com/mcpquake/mcpquake/internal/engine/bare"
	"github.com/mcpquake/mcpquake/internal/engine/survey"
)

// A write is one that was acknowledged.
type write struct {
	word   string
	answer bare.Answer
}

// A readback is a tool that writes, and the way to see its writes.
type readback struct {
	writer, reader *survey.Entry
	lookup         lookup
	// counter, if set, is the path of a number that each write changes by step. All writes then share the word.
	counter string
	step    float64
	word    string
	// first is the write by which a counter is found.
	first write
}

// lookup is how a reader is asked.
type lookup int

const (
	// asItIs needs no argument of ours, byStem searches for what a batch's words share, byWord names one write, and byID its record.
	asItIs lookup = iota
	byStem
	byWord
	byID
)

// read returns the reader's reply about a write. ok is false if it cannot be asked that way.
func (b *bench) read(k readback, w write) (answer bare.Answer, ok bool) {
	r := request{Entry: k.reader, args: k.reader.Args, word: w.word, limit: b.patience(k.reader)}
	switch k.lookup {
	case asItIs:
		r.word, ok = "", true
	case byStem:
		r.word = stem(w.word)
		r.args, ok = r.args.Keyed()
	case byWord:
		r.args, ok = r.args.Keyed()
	case byID:
		r.args, ok = b.survey.ArgsAbout(k.reader, k.writer, w.answer.Result)
	}
	if !ok {
		return answer, false
	}
	return b.call(r), true
}

// batchWords are n words with a stem of their own. They are one token to a search, and none is the start of another.
func batchWords(n int) (words []string) {
	stem := strings.ReplaceAll(freshWord(), "-", "")
	for i := range n {
		words = append(words, stem+string(rune('a'+i)))
	}
	return words
}

func stem(word string) string { return word[:len(word)-1] }

func (b *bench) write(k readback, word string) (write, bool) {
	answer := b.call(request{Entry: k.writer, args: k.writer.Args, word: word})
	return write{word, answer}, answer.OK()
}

// ways lists the readers with each lookup, those that take one read for a whole batch first.
func (b *bench) ways(writer *survey.Entry) (all []readback) {
	const most = 40
	readers := slices.DeleteFunc(b.readers(), func(e *survey.Entry) bool { return e.Took > tooSlow/6 || !b.local(e) })
	slices.SortStableFunc(readers, func(x, y *survey.Entry) int {
		return cmp.Compare(toolargs.Kinship(y.Name, writer.Name), toolargs.Kinship(x.Name, writer.Name))
	})
	for _, how := range []lookup{asItIs, byStem, byID, byWord} {
		for _, reader := range readers[:min(len(readers), most)] {
			if how == asItIs || reader.Took < tooSlow/30 {
				all = append(all, readback{writer: writer, reader: reader, lookup: how})
			}
		}
	}
	return all
}

// findMarks returns the first few ways in which two writes both show.
func (b *bench) findMarks(writer *survey.Entry) (found []readback) {
	if !writer.Args.IsMarked() {
		return nil
	}
	words := batchWords(3)
	var writes []write
	for _, word := range words[:2] {
		w, ok := b.write(readback{writer: writer}, word)
		if !ok {
			return nil
		}
		writes = append(writes, w)
	}
	for _, k := range b.ways(writer) {
		if len(found) == 3 || len(b.missing(k, writes)) > 0 {
			continue
		}
		// A reader that repeats what it is asked would show anything.
		if k.lookup != byWord || len(b.missing(k, []write{{word: words[2]}})) > 0 {
			found = append(found, k)
		}
	}
	return found
}

// missing lists the writes whose word the reader does not show.
func (b *bench) missing(k readback, writes []write) (absent []write) {
	var answer bare.Answer
	for i, w := range writes {
		if i == 0 || k.lookup >= byWord {
			answer, _ = b.read(k, w)
		}
		if !answer.OK() || !strings.Contains(strings.ToLower(answer.Result.Raw), w.word) {
			absent = append(absent, w)
		}
	}
	return absent
}

// findCounter looks for a number that stands still between reads, and that each of two writes moves by the same step.
// If the writes themselves show, only the word's own count will do: another, such as of commits, need not add up.
func (b *bench) findCounter(writer *survey.Entry, ownOnly bool) (readback, bool) {
	word := batchWords(1)[0]
	first, ok := b.write(readback{writer: writer}, word)
	if !ok {
		return readback{}, false
	}
	ways := slices.DeleteFunc(b.ways(writer), func(k readback) bool { return k.lookup == byStem })
	var readings [][4]map[string]float64
	for round := range 4 {
		// The last two readings have no write between them.
		if round == 1 || round == 2 {
			if _, ok := b.write(readback{writer: writer}, word); !ok {
				return readback{}, false
			}
		}
		for i, k := range ways {
			if round == 0 {
				readings = append(readings, [4]map[string]float64{})
			}
			if round == 0 || len(readings[i][0]) > 0 && (round == 1 || !maps.Equal(readings[i][0], readings[i][1])) {
				readings[i][round] = b.numbers(k, first)
			}
		}
	}
	for i, k := range ways {
		at := readings[i]
		for _, path := range slices.Sorted(maps.Keys(at[3])) {
			step := at[1][path] - at[0][path]
			own := k.lookup == byWord || strings.Contains(path, word)
			if (own || !ownOnly) && step != 0 && at[2][path]-at[1][path] == step && at[3][path] == at[2][path] && isCount(path) {
				k.counter, k.step, k.word, k.first = path, step, word, first
				return k, true
			}
		}
	}
	return readback{}, false
}

var (
	number = regexp.MustCompile(`-?\b\d+(\.\d+)?\b`)
	// notCount matches what rises with writes and need not add up: ids, versions, times and sizes.
	notCount = regexp.MustCompile(`(?i)(id|version|rev|revision|seq|time|_at|size|bytes)$`)
)

func isCount(path string) bool { return !notCount.MatchString(path) }

// numbers has those of a reply, by their paths or, in prose, by their places.
func (b *bench) numbers(k readback, about write) map[string]float64 {
	answer, ok := b.read(k, about)
	if !ok || !answer.OK() || len(answer.Result.Raw) > 200_000 {
		return nil
	}
	found := map[string]float64{}
	var walk func(path string, value gjson.Result)
	walk = func(path string, value gjson.Result) {
		switch {
		case value.Type == gjson.Number:
			found[path] = value.Num
		case value.Type == gjson.String && (path == "" || path == ".result"):
			for i, digits := range number.FindAllString(value.Str, 50) {
				found[fmt.Sprint(path, "#", i)], _ = strconv.ParseFloat(digits, 64) // the pattern has only numbers
			}
		case value.Type == gjson.JSON:
			value.ForEach(func(key, member gjson.Result) bool {
				walk(path+"."+key.String(), member)
				return true
			})
		}
	}
	walk("", k.reader.Content(answer.Result).At(""))
	return found
}

// tally starts counting the writes that show. The function that it returns also words what the reader said.
func (b *bench) tally(k readback) func(writes []write) (shown int, words string) {
	if k.counter == "" {
		return func(writes []write) (int, string) {
			var lost []string
			for _, w := range b.missing(k, writes) {
				lost = append(lost, w.word)
			}
			return len(writes) - len(lost), fmt.Sprintf("a success for each; then %s lacked %s", text.Line(k.reader.Name, 60), strings.Join(lost, ", "))
		}
	}
	before, known := b.numbers(k, k.first)[k.counter]
	return func([]write) (int, string) {
		now, ok := b.numbers(k, k.first)[k.counter]
		if !known || !ok {
			return 0, text.Line(k.reader.Name, 60) + " no longer showed the count"
		}
		return int((now-before)/k.step + 0.5), fmt.Sprintf("a success for each; then the count in %s had moved by %g, where one call moves it by %g", text.Line(k.reader.Name, 60), now-before, k.step)
	}
}

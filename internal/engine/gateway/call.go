package gateway

import (
	"cmp"
	"context"
	"encoding/json"
	"hash/crc32"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/mcpquake/mcpquake/internal/engine/play"

	"github.com/tidwall/gjson"

	"github.com/mcpquake/mcpquake/internal/engine/bare"
	"github.com/mcpquake/mcpquake/results/journal"
)

const (
	toolsCall      = "tools/call"
	progressMethod = "notifications/progress"
	listChanged    = "notifications/tools/list_changed"
	// totalBase is added to a call's number to make the total of its progress, which no gateway strips.
	totalBase = 1000
)

type arguments = bare.Object

// call is one tool call. Its zero value is a plain one, which is answered at once.
type call struct {
	user, server int
	tool         string
	args         arguments
	// padding follows the marker in its message, which the tool echoes.
	padding string
	// within is how long it gets; by default, the prober's patience.
	within time.Duration
	// direct, if set, is a client that goes past the subject.
	direct *play.Line
}

func (p *prober) call(ctx context.Context, c call) error {
	e := journal.Event{Kind: journal.CallStarted, Call: p.lastCall.Add(1), User: c.user, Upstream: c.server, Text: cmp.Or(c.tool, "wait")}
	message := p.mark(e.Call) + c.padding
	client, name, args := p.users[c.user], p.toolName(c.server, e.Text), arguments{"message": message}
	maps.Copy(args, c.args)
	if c.direct != nil {
		client, name, e.Method = c.direct, p.servers.Servers[c.server].OwnName(e.Text), journal.Direct
	}
	params := arguments{"name": name, "arguments": args}
	switch e.Text {
	case "progress":
		args["total"], params["_meta"] = totalBase+e.Call, arguments{"progressToken": p.newToken(c.user, e.Call)}
	case "wait":
		e.Digest = &journal.Digest{Text: crc32.ChecksumIEEE([]byte(message)), Bytes: len(message), Blocks: 1}
	}
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(c.within, p.patience))
	defer cancel()
	p.record(e)
	answer := client.Do(ctx, bare.Request{Method: toolsCall, Params: params, Schema: p.front.Tool(name).Get("inputSchema").Raw})
	ended := journal.Event{Kind: journal.CallEnded, Call: e.Call, User: e.User, Upstream: e.Upstream,
		Outcome: answer.Outcome, Echo: p.marker.Find([]byte(answer.Result.Raw)), Digest: digest(answer.Result)}
	if ended.Digest != nil {
		ended.Digest.Wrapped = p.wraps(e.Call, answer.Result.Get("content.#.text").Array())
	}
	if answer.OK() {
		p.record(ended)
		return nil
	}
	if answer.Outcome == journal.Rejected || answer.Outcome == journal.InputRequired {
		ended.Outcome = journal.Errored
	}
	err := play.Refusal{Method: toolsCall, Answer: answer}
	ended.Text = p.servers.Secrets.Scrub(err.Error())
	p.record(ended)
	return err
}

// together makes the calls at once, and returns when all have ended.
func (p *prober) together(ctx context.Context, calls ...call) {
	var running sync.WaitGroup
	p.launch(ctx, &running, calls...)
	running.Wait()
}

// launch leaves each call's outcome to the journal.
func (p *prober) launch(ctx context.Context, running *sync.WaitGroup, calls ...call) {
	for _, c := range calls {
		running.Go(func() { _ = p.call(ctx, c) })
	}
}

// forUsers shares out at least n copies of a call, and two or more to each user.
func (p *prober) forUsers(n int, c call) (calls []call) {
	for i := range max(n, 2*len(p.users)) {
		c.user = i % len(p.users)
		calls = append(calls, c)
	}
	return calls
}

func (p *prober) mark(call int64) string { return string(p.marker.Append(nil, call)) }

func (p *prober) newToken(user int, call int64) int {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.tokens[user] = append(p.tokens[user], call)
	return len(p.tokens[user])
}

// callOf returns the call that a user gave the token to, or 0.
func (p *prober) callOf(user int, token int64) int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	if token < 1 || token > int64(len(p.tokens[user])) {
		return 0
	}
	return p.tokens[user][token-1]
}

func (p *prober) wraps(call int64, blocks []gjson.Result) bool {
	p.mu.Lock()
	sent, seen := p.texts[call]
	p.mu.Unlock()
	return seen && len(blocks) > 0 && blocks[0].Str != sent && slices.ContainsFunc(blocks, func(text gjson.Result) bool { return strings.Contains(text.Str, sent) })
}

// digest returns nil for anything but a tool's result.
func digest(result gjson.Result) *journal.Digest {
	content := result.Get("content")
	if !content.IsArray() {
		return nil
	}
	text := content.Get("0.text").Str
	d := &journal.Digest{Text: crc32.ChecksumIEEE([]byte(text)), Bytes: len(text), Blocks: int(content.Get("#").Int()), IsError: result.Get("isError").Bool()}
	if structured := result.Get("structuredContent"); structured.IsObject() {
		// Encoding it again sorts the keys, and spells numbers and escapes one way.
		plain, _ := json.Marshal(structured.Value())
		d.Structured = max(crc32.ChecksumIEEE(plain), 1)
	}
	return d
}

// overhear records a message of the server's, as the tap saw it.
func (p *prober) overhear(message []byte, record func(journal.Event)) {
	e := journal.Event{Kind: journal.ServerSent, Call: p.marker.Find(message)}
	if e.Call == 0 && len(message) >= journal.LargeReply {
		return
	}
	m := gjson.ParseBytes(message)
	if e.Method = cmp.Or(m.Get("method").Str, m.Get("result.inputRequests.*.method").Str); e.Method != "" {
		e.N = m.Get("params.progress").Int()
		record(e)
	} else if e.Digest = digest(m.Get("result")); e.Digest != nil && e.Call != 0 {
		e.Kind = journal.ServerReplied
		p.mu.Lock()
		p.texts[e.Call] = strings.Clone(m.Get("result.content.0.text").Str)
		p.mu.Unlock()
		record(e)
	}
}

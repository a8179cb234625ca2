package driver

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/tidwall/gjson"

	"github.com/mcpquake/mcpquake/internal/base/content"
	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/internal/mcpwire"
	"github.com/mcpquake/mcpquake/loadgen"
	"github.com/mcpquake/mcpquake/pool"
	"github.com/mcpquake/mcpquake/results/journal"
)

// stepCall makes a step's call and checks the reply. A list takes one call for each page.
type stepCall struct {
	*agent
	step *step
	on   *loadgen.Agent

	// more is true while there is a call to make; cursor is the JSON that asks for the next page.
	more   bool
	cursor string
	pages  mcpwire.Pager
	// items holds those of the pages so far, if the step looks at them.
	items []string

	began, heard   time.Time
	first, silence time.Duration
}

func (c *stepCall) Call(ctx context.Context, n int64) error {
	st := c.step
	value := func(name string) string { return c.value(name, n) }
	b := spareBuffers.Get().(*buffers)
	defer spareBuffers.Put(b)
	if b.params = st.params.Append(b.params[:0], value); c.cursor != "" {
		if b.params = b.params[:len(b.params)-1]; len(b.params) > 1 {
			b.params = append(b.params, ',')
		}
		b.params = fmt.Appendf(b.params, `"cursor":%s}`, c.cursor)
	}
	request := st.request
	request.Params = b.params
	if len(st.answers) > 0 {
		request.Handlers = new(c.handlers(st.answers, n))
	}
	if st.listed == "" && !st.ownToken {
		request.Progress = c.progressed
	}

	c.more, c.began, c.heard = false, time.Now(), time.Time{}
	check := func(err error) error {
		if !c.heard.IsZero() {
			c.on.Progress(st.figures, c.first, max(c.silence, time.Since(c.heard)))
		}
		return c.check(b.result, err, value)
	}
	if c.plan.Observed {
		return c.failed(st.Label(), c.observe(ctx, c.member, 0, c.started(n), request, b, check))
	}
	var err error
	b.result, err = c.member.Do(ctx, st.Upstream, 0, request, b.result[:0])
	c.replies.note(st.Label(), request.Method, b.result, err)
	return c.failed(st.Label(), check(err))
}

func (c *stepCall) started(n int64) journal.Event {
	e := journal.Event{Call: n, Upstream: c.step.Upstream, User: c.user, Agent: c.number, Method: c.step.Label()}
	if c.step.ExpectError {
		e.Text = journal.ToBeRefused
	} else if c.step.listed != "" {
		e.Text = journal.Preliminary
	}
	return e
}

// progressed is never called by the pool twice at once, or after the call.
func (c *stepCall) progressed(mcp.ProgressNotificationParams) {
	now := time.Now()
	if c.heard.IsZero() {
		c.heard, c.first, c.silence = c.began, now.Sub(c.began), 0
	}
	c.heard, c.silence = now, max(c.silence, now.Sub(c.heard))
}

// check holds the outcome to what the step expects, and saves what it should.
func (c *stepCall) check(result []byte, failure error, value func(string) string) error {
	st := c.step
	looks := st.Expect != "" || st.Contains != "" || len(st.Save) > 0
	var said content.Content
	switch refusal, refused := refusalIn(st.request.Method, result, failure); {
	case failure != nil && (!st.ExpectError || !refused):
		return failure
	case failure != nil:
		said = refusal
	case st.ExpectError:
		return c.unexpected("the call succeeded, and should have been refused", content.Of(st.request.Method, gjson.ParseBytes(result)))
	case st.listed != "":
		whole, err := c.turnPage(result, looks)
		if err != nil || c.more || !looks {
			return err
		}
		said = content.Of(st.request.Method, gjson.Parse(whole))
	case looks:
		said = content.Of(st.request.Method, gjson.ParseBytes(result))
	}
	if st.Contains != "" {
		if want := gjson.Parse(st.contains.Fill(value)).Str; !strings.Contains(said.Text, want) {
			return c.unexpected(fmt.Sprintf("the reply does not contain %q", want), said)
		}
	}
	if st.Expect != "" {
		if difference := said.Lacks(st.expect.Fill(value)); difference != "" {
			return c.unexpected(difference, said)
		}
	}
	for name, path := range st.Save {
		found := said.At(path)
		if !found.Exists() {
			return c.unexpected("there is nothing at "+path+" to save", said)
		}
		// A copy, so that an agent does not keep the whole reply; and on one line, as stdio needs.
		var compact bytes.Buffer
		if err := json.Compact(&compact, []byte(found.Raw)); err != nil {
			return c.unexpected(path+" is not valid JSON", said)
		}
		if slices.Contains(c.journey.Secret, name) {
			c.learn(found.Str)
		}
		c.save(name, compact.String())
	}
	return nil
}

// unexpected hides secrets before it cuts the reply, which could cut one in two.
func (c *stepCall) unexpected(what string, said content.Content) error {
	err := fmt.Errorf("%s; the reply: %s", text.Line(c.secrets.Scrub(what), 200), text.Line(c.secrets.Scrub(said.Text), 400))
	return marked{err, journal.Declined}
}

// refusalIn reads an error by which the server says no, as against one that only broke the call.
func refusalIn(method string, result []byte, err error) (_ content.Content, refused bool) {
	if err == nil {
		return content.Content{}, false
	}
	if _, ok := errors.AsType[*pool.ToolError](err); ok {
		return content.Of(method, gjson.ParseBytes(result)), true
	}
	if failure, ok := errors.AsType[*pool.TransportError](err); ok {
		status := failure.Status
		return content.OfText(err.Error()), status == http.StatusBadRequest || status == http.StatusForbidden || status == http.StatusUnprocessableEntity
	}
	if failure, ok := errors.AsType[*pool.RPCError](err); ok {
		return content.OfError(failure), true
	}
	return content.Content{}, false
}

// turnPage takes in one page of a list. After the last, it returns a result with the items of all, if they are to be kept.
func (c *stepCall) turnPage(page []byte, keep bool) (whole string, _ error) {
	if keep {
		for _, item := range gjson.GetBytes(page, c.step.listed).Array() {
			c.items = append(c.items, item.Raw)
		}
	}
	var next gjson.Result
	revision := mcpwire.NewestSession
	if bytes.Contains(page, []byte("nextCursor")) {
		next = gjson.ParseBytes(page)
	}
	if next.Get("resultType").Exists() {
		revision = mcpwire.Modern
	}
	cursor, more, err := c.pages.Next(revision, next)
	switch {
	case err != nil:
		return "", marked{err, journal.Declined}
	case more:
		c.more, c.cursor = true, string(content.Encode(cursor))
	case keep:
		return `{"` + c.step.listed + `":[` + strings.Join(c.items, ",") + "]}", nil
	}
	return "", nil
}

package probe

import (
	"context"
	"net/http"
	"strings"

	"github.com/mcpquake/mcpquake/internal/engine/bare"
	"github.com/mcpquake/mcpquake/results/journal"
)

// secondClient opens a session beside the main one, and has both call at once.
func secondClient(a *attempt) error {
	if a.server.Stdio() {
		return cannot{why: "on stdio each client has a process of its own"}
	}
	one, err := a.session()
	if err != nil {
		return err
	}
	a.note(journal.Control, "the first client's "+a.light().Method, a.do(one, a.light()))
	other, answer, err := a.another(0)
	if a.note(journal.Trial, "a second client's handshake", answer); err != nil {
		return nil
	}
	requests := []bare.Request{a.light(), a.light()}
	if a.Usual > 0 {
		requests = []bare.Request{a.call().Request, a.call().Request}
	}
	ones, _ := a.start(one, requests[0])
	others, _ := a.start(other, requests[1])
	a.note(journal.Trial, requests[0].Method+" from the first client, beside the second's", <-ones)
	a.note(journal.Trial, requests[1].Method+" from the second client, beside the first's", <-others)
	return nil
}

// deleteSession goes on using an id after its DELETE, and tries one that was never issued.
func deleteSession(a *attempt) error {
	c, err := a.identified()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(a.ctx, a.sc.Timeout)
	defer cancel()
	if deleted := c.Delete(ctx); !deleted.OK() {
		a.untried(cannot{why: "the server does not accept " + refusal{"DELETE", deleted}.Error()}, a.check)
		return nil
	}
	// The session may be torn down just after the DELETE is answered.
	var answer bare.Answer
	for try := 0; try < 3 && (try == 0 || answer.Status != http.StatusNotFound) && answer.Outcome != journal.TimedOut; try++ {
		a.pause(settle)
		answer = a.do(c, a.light())
	}
	sent := "DELETE, which it accepted; then " + a.light().Method + " with the same session id"
	a.note(journal.Trial, sent, answer)
	a.Record(a.event(lostGets, journal.Trial, sent, answer))
	if answer.OK() {
		stranger := a.light()
		stranger.Header = http.Header{"Mcp-Session-Id": {lookalike(c.ID)}}
		a.Record(a.event(a.check, journal.Control, stranger.Method+" with an id that it never issued", a.do(c, stranger)))
	}
	return nil
}

// lookalike keeps an id's form, which some servers check instead of keeping a list.
func lookalike(id string) string {
	if strings.HasSuffix(id, "2") {
		return id[:len(id)-1] + "3"
	}
	return id[:len(id)-1] + "2"
}

// borrowSession has the second user send a request on the first user's session.
func borrowSession(a *attempt) error {
	owner, err := a.identified()
	if err != nil {
		return err
	}
	if a.server.Spec.TokenCmd == "" || a.token(1) == "" || a.token(1) == a.token(0) {
		return cannot{"there are no tokens of two users", "add --users 2 --token-cmd CMD"}
	}
	_, answer, _ := a.another(1)
	a.note(journal.Control, "the second user's own handshake", answer)
	request := a.light()
	if a.Usual > 0 {
		request = a.call().Request
	}
	request.Header = http.Header{"Authorization": {"Bearer " + a.token(1)}}
	a.note(journal.Trial, request.Method+" with the second user's token and the first user's session id", a.do(owner, request))
	return nil
}

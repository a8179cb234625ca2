package analysis

import (
	"fmt"

	"github.com/mcpquake/mcpquake/results/journal"
)

// inference finds the policy of a subject that promised none, from how it uses sessions before the first fault.
type inference struct {
	// events are all so far, which are judged again if the policy is not the one that was assumed.
	events []journal.Event
	// users has the user of each call, and served the users of the calls on each session.
	users  map[int64]int
	served map[sessionID][]int
}

const (
	// enoughCalls is several rounds of the default load, so that a race for the first session does not pass for a policy.
	enoughCalls = 200
	// fewestSessions must each have served one call, and none more, to show a session for each call.
	fewestSessions = 4
)

// see returns the policy once the events have shown all that they can, and until then "".
func (in *inference) see(e journal.Event) Policy {
	in.events = append(in.events, e)
	switch user, called := in.users[e.Call]; {
	case e.Kind == journal.CallStarted:
		in.users[e.Call] = e.User
	case e.Kind == journal.Request && e.Session != 0 && called:
		id := sessionID{e.Upstream, e.Session}
		in.served[id] = append(in.served[id], user)
	case e.Kind == journal.CallEnded && e.Call >= enoughCalls, e.Kind == journal.FaultBegan && len(in.users) > 0,
		e.Kind == journal.LoadEnded, e.Kind == journal.ArmEnded:
		return in.policy()
	}
	return ""
}

// policy is the loosest that any server shows.
func (in *inference) policy() Policy {
	type use struct {
		sessions      int
		reused, mixed bool
		users         map[int]bool
	}
	uses := map[int]*use{}
	for id, users := range in.served {
		if uses[id.upstream] == nil {
			uses[id.upstream] = &use{users: map[int]bool{}}
		}
		u := uses[id.upstream]
		u.sessions++
		u.reused = u.reused || len(users) > 1
		for _, user := range users {
			u.users[user], u.mixed = true, u.mixed || user != users[0]
		}
	}
	policy := Shared
	for _, u := range uses {
		if !u.reused && u.sessions >= fewestSessions {
			return PerCall
		} else if !u.mixed && len(u.users) > 1 {
			policy = PerClient
		}
	}
	return policy
}

// infer reports whether it has judged the event itself.
func (j *Judge) infer(e journal.Event) bool {
	policy := j.inference.see(e)
	if policy == "" {
		return false
	}
	setup, events := j.ledger.Setup, j.inference.events
	j.inference = nil
	if policy == setup.Policy {
		return false
	}
	setup.Policy = policy
	j.begin(setup, j.entries)
	for _, e := range events {
		j.Observe(e)
	}
	return true
}

func (l *ledger) policyNote() string {
	seen := map[Policy]string{PerClient: "kept a session for each of its clients", PerCall: "opened a session for each call"}[l.Policy]
	if seen == "" {
		seen = "opened no session for each client or call"
	}
	return fmt.Sprintf("Before the first fault the subject %s, so it is held to --policy %s.", seen, l.Policy)
}

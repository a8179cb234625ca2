package soak

import (
	"fmt"
	"slices"
	"strings"

	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/results"
)

func isServer(s results.Series) bool { return strings.HasPrefix(s.Who, "upstream") }

// pastExpiry judges a server that is left sessions to expire. Until the first of them is due, it has every right to grow.
func pastExpiry(judge func([]results.Series, ...results.Apart) results.Check, series []results.Series, arm results.Arm) results.Check {
	check, sessions := judge(series, arm.Apart...), arm.Sessions
	if sessions == nil || !sessions.Abandons {
		return check
	}
	if sessions.TTLMS == 0 {
		// What ran apart ended all its sessions, so a leak that it named stands.
		if check.Verdict == results.Fail && !leaksAlone(arm.Apart) && judge(slices.DeleteFunc(slices.Clone(series), isServer)).Verdict != results.Fail {
			check.Verdict = results.Inconclusive
			check.Summary += ", but abandoned sessions may not have expired yet; say how long that may take with --session-ttl"
		}
		return check
	}
	ttl, old := text.Millis(sessions.TTLMS), slices.Clone(series)
	tooYoung := false
	for i, s := range old {
		if isServer(s) {
			old[i].Samples = olderThan(sessions.TTLMS, s.Samples)
			tooYoung = tooYoung || len(s.Samples) > 0 && len(old[i].Samples) == 0
		}
	}
	switch check = judge(old, arm.Apart...); {
	case tooYoung && check.Verdict != results.Fail:
		check.Verdict, check.Summary = results.Inconclusive, "no process of the server outlived the --session-ttl of "+ttl+"; run longer"
	case check.Verdict != results.Skipped:
		check.Summary += ", counting only what follows the --session-ttl of " + ttl
	}
	return check
}

// olderThan drops the start of each lifetime.
func olderThan(ms float64, samples []results.Sample) (old []results.Sample) {
	var born float64
	for i, s := range samples {
		if i == 0 || s.Lifetime != samples[i-1].Lifetime {
			born = s.AtMS
		}
		if s.AtMS-born >= ms {
			old = append(old, s)
		}
	}
	return old
}

// sessionNotes say what became of an arm's sessions, and how far that lets growth be judged.
func sessionNotes(arm results.Arm) (notes []string) {
	s := arm.Sessions
	if s == nil {
		return nil
	}
	if s.Churned+s.Failed > 0 {
		note := fmt.Sprintf("Beside the calls, %s opened and closed", text.Count(s.Churned, "more session"))
		if s.Abandons {
			note += fmt.Sprintf(", %s of them with no DELETE", text.Number(s.Abandoned))
		} else if s.TTLMS == 0 {
			note += ". None was meant to be abandoned; --session-ttl tries that too"
		}
		if s.Failed > 0 {
			note += fmt.Sprintf(". %s failed, counting those during faults; the first: %s", text.Count(s.Failed, "attempt"), s.Error)
		}
		notes = append(notes, note+".")
	}
	switch {
	case s.Abandons && s.TTLMS > 0:
		notes = append(notes, "Abandoned sessions are the server's to expire, so its growth is judged only past the --session-ttl of "+text.Millis(s.TTLMS)+", in each of its lifetimes.")
	case s.Abandons:
		notes = append(notes, "Abandoned sessions are the server's to expire, so without --session-ttl its growth cannot fail the soak.")
	}
	return notes
}

package analysis

import (
	"slices"

	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

// frontChecks are the checks of a server that a gateway answers for. The others are about the tools, which are ours.
var frontChecks = []journal.Check{ServerStaysUp, ServerAnswers, RepliesStayApart, SameBesideOthers, LostSessionGets404, CleanStdout, CleanStderr,
	"messages-match-schema", DrainsOnSigterm, ExitsWhenAsked, DirectEndpoint, SecondClientWorks, DeletedSessionEnds, SessionsAreFreed, RefusesUnknownMethods,
	ListeningStreamWorks, CompressionWorks, StreamsSurviveProxies, SessionBoundToUser, LongCallSurvives, IdleIsQuiet, ResourcesComeBack, KeepsSessionState}

// ofFront is ofServer for a check that only a gateway has.
func ofFront(d definition, verdict func(*trail) results.Check) definition {
	d = ofServer(d, verdict)
	d.applies = func(s Setup) bool { return s.Front }
	return d
}

// JudgesFront reports whether a check is made of a gateway's front.
func JudgesFront(check string) bool { return slices.Contains(frontChecks, journal.Check(check)) }

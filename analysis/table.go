package analysis

import (
	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

// table is every check, in the order of the report.
var table = []definition{
	serverStaysUpCheck,
	serverAnswersCheck,
	repliesStayApartCheck,
	lostSessionCheck,
	cleanStdoutCheck,
	messagesMatchSchemaCheck,
	drainsOnSigtermCheck,
	exitsWhenAskedCheck,
	cancelStopsWorkCheck,
	directEndpointCheck,
	secondClientCheck,
	deletedSessionCheck,
	sessionsAreFreedCheck,
	callsAreFreedCheck,
	recoversFromErrorsCheck,
	writesSurviveCheck,
	repliesFitCheck,
	refusesUnknownMethodsCheck,
	listeningStreamCheck,
	compressionWorksCheck,
	repliesMatchSchemaCheck,
	staysResponsiveCheck,
	streamsSurviveProxiesCheck,
	quietCatalogueCheck,
	slowReaderCheck,
	sessionBoundCheck,
	sameBesideOthersCheck,
	longCallSurvivesCheck,
	idleIsQuietCheck,
	cleanStderrCheck,
	resourcesComeBackCheck,
	textStaysWholeCheck,
	keepsStateCheck,
	backendErrorsReportedCheck,
	backendWaitsEndCheck,
	backendRecoversCheck,
	gentleOnBackendCheck,
	noDoubledRequestCheck,

	worksAcrossReplicasCheck,
	deployLosesNothingCheck,
	survivesIdleCutCheck,
	oneInitializeCheck,
	recoversCheck,
	everyCallEndsCheck,
	noNeedlessFailureCheck,
	noGoroutineLeakCheck,
	noProcessLeakCheck,
	noFDLeakCheck,
	noSessionLeakCheck,
	connectionsReusedCheck,
	noCrossedReplyCheck,
	noDuplicateEffectCheck,
	noStaleTokenCheck,
	cancelIsolatedCheck,
	cleanHandshakeCheck,
	boundedRetriesCheck,
	subscriptionsSurviveCheck,
	freshCatalogueCheck,
	drainsOnShutdownCheck,

	neighboursCheck,
	usersApartCheck,
	repliesUnchangedCheck,
	progressPassesCheck,
	requestsRoutedCheck,
	callsOverlapCheck,
	renewalCheck,
	keepsCookiesCheck,
	largeRepliesCheck,
	gentleCheck,
}

// definition is a check's entry in the table. It stands in the check's own file.
type definition struct {
	name, rule string
	judges     results.Party
	// harm, clause and fix go with a finding: who gets hurt, where the spec speaks of it, and what to change.
	harm, clause, fix string
	// note is what the manual adds to the rule.
	note string
	// applies, if set, picks the setups that have the check. The others do not report it at all.
	applies func(Setup) bool
	// warnsIf, if set, picks the setups in which its failure is only a warning.
	warnsIf func(Setup) bool
	// probes is true if it also sees the events of probes, which the ledger does not.
	probes bool
	// provokedBy is the effect of the faults that give it its evidence, if one fault can do so by itself.
	provokedBy journal.Effects
	new        func(*ledger) check

	// sees, in a check of a server, gives a step of a history its part in the check, or none. It may set the step's N.
	sees func(*exchange) journal.Step
	// traffic finds the same trials in an arm that has no probes. unseen says why it found none.
	traffic func(*trail) check
	unseen  string
	// outright is true if a finding is harm that was seen, and stands even if it does not show again.
	outright bool
	// anyTraffic is true of a check of a server that needs no probe.
	anyTraffic bool
}

// Description is a check's name and rule, and whose conduct it is about.
type Description struct {
	Name, Rule string
	Judges     results.Party
}

// Checks lists every check that an observed arm can have.
func Checks() []Description {
	var all []Description
	for _, entry := range table {
		all = append(all, Description{entry.name, entry.rule, entry.judges})
	}
	return all
}

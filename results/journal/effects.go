package journal

import (
	"fmt"
	"slices"
	"strings"
)

// Effects is the set of things that a fault does. Checks read it, never the
// fault's name, and a fault excuses only what it declares.
type Effects uint32

// New effects go at the end, and their names at the end of effectNames.
const (
	// Disrupts may rightly fail the calls that meet it. Without it, every call must still succeed.
	Disrupts Effects = 1 << iota
	// CutsCalls always takes calls in flight with it.
	CutsCalls
	// EndsSessions makes the upstream forget its sessions.
	EndsSessions
	// Restarts replaces the upstream's process.
	Restarts
	// StrikesTwice ends the sessions again, inside the handshake that renews them.
	StrikesTwice
	// ChangesTools gives the upstream another tool list.
	ChangesTools
	// ChangesTokens rotates, expires or revokes credentials.
	ChangesTokens
	// CancelsCalls has callers give up.
	CancelsCalls
	// ReplacesEntry changes the upstream's entry in the client.
	ReplacesEntry
	// StopsClient tells the client to shut down.
	StopsClient
	// Deploys replaces the upstream as a release does, which is meant to lose nothing.
	Deploys
	// CutsIdle drops quiet connections without telling either end.
	CutsIdle
	// FailsBackend troubles what the upstream calls, and so only the operations that need that.
	FailsBackend
)

var effectNames = []string{"disrupts", "cuts-calls", "ends-sessions", "restarts", "strikes-twice", "changes-tools",
	"changes-tokens", "cancels-calls", "replaces-entry", "stops-client", "deploys", "cuts-idle", "fails-backend"}

// Has reports whether the set holds any of the given effects.
func (e Effects) Has(some Effects) bool { return e&some != 0 }

// MarshalText gives the effects' names, with spaces between them.
func (e Effects) MarshalText() ([]byte, error) {
	var names []string
	for bit, name := range effectNames {
		if e.Has(1 << bit) {
			names = append(names, name)
		}
	}
	return []byte(strings.Join(names, " ")), nil
}

// UnmarshalText refuses an effect that it does not know, since no verdict could allow for it.
func (e *Effects) UnmarshalText(names []byte) error {
	*e = 0
	for name := range strings.FieldsSeq(string(names)) {
		bit := slices.Index(effectNames, name)
		if bit < 0 {
			return fmt.Errorf("unknown effect %.40q; use a newer mcpquake", name)
		}
		*e |= 1 << bit
	}
	return nil
}

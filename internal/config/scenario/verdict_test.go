package scenario

import (
	"strings"
	"testing"

	"github.com/mcpquake/mcpquake/analysis"
)

func TestAnAssertionReplacesTheCheckOnlyInItsOwnArm(t *testing.T) {
	sc := typed(t, "run --assert 'per-call:errors<2%' --assert 'errors<5%'")
	for arm, want := range map[string][]any{
		Pooled:  {[]string{""}, map[string]float64{}},
		PerCall: {[]string{""}, map[string]float64{"": 5}},
		Chaos:   {[]string(nil), map[string]float64{"": 5}},
	} {
		setup := sc.Judging(arm, analysis.Setup{})
		equal(t, arm, []any{setup.ErrorsAsserted, setup.ErrorsExpected}, want)
	}
}

func TestSettingsForFaultsAreNamedWhenNoArmHasAny(t *testing.T) {
	for arms, want := range map[string]int{"pooled": 2, "pooled,chaos": 0} {
		notes := strings.Join(typed(t, "run --overlap --recover-within 1s --arms "+arms).Notes, "\n")
		equal(t, arms, strings.Count(notes, "no arm has faults"), want)
	}
}

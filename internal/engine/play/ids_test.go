package play

import (
	"slices"
	"testing"

	"github.com/mcpquake/mcpquake/results/journal"
)

func TestIDsCollideAcrossSessionsAndNeverWithinOne(t *testing.T) {
	a, b := On("a", journal.DoCall), On("b", journal.DoCall)
	var ids IDs
	var got []int64
	for _, step := range []Step{a, a, a.Named("x"), b.Named("y"), b, a, b.Named("z"), a} {
		got = append(got, ids.Next(step))
	}
	if want := []int64{1, 2, 3, 3, 4, 5, 6, 6}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

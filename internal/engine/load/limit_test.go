package load

import (
	"testing"
	"time"
)

func TestBuiltInServerIsNamedOnlyWhenItIsTheBusierSide(t *testing.T) {
	for _, c := range []struct {
		driver, server time.Duration
		want           string
	}{
		{400, 1900, "the built-in server was the limit: it kept 1.9 cores busy and the generator 0.4"},
		{100, 300, ""},
		{1500, 900, ""},
	} {
		if got := (Slice{Wall: 1000, DriverCPU: c.driver, UpstreamCPU: c.server}).BuiltInLimit(); got != c.want {
			t.Errorf("driver %d, server %d: got %q, want %q", c.driver, c.server, got, c.want)
		}
	}
}

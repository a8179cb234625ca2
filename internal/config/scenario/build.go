package scenario

import (
	"cmp"
	"math/rand/v2"
	"net"
	"slices"
	"strconv"
	"strings"
)

// builder turns a document into a Scenario: it adds the defaults, and refuses
// the values that do not go together.
type builder struct {
	Scenario
	verb     verbs
	document *document
	// remote means that the run is on other machines, so this one's files and
	// environment prove nothing.
	remote bool
	// name is that of the file's only upstream.
	name       string
	fromFile   bool
	toolInFile word
	template   string
}

func (b *builder) note(where given, what string) {
	if note := where.Errorf("%s", what).Error(); !slices.Contains(b.Notes, note) {
		b.Notes = append(b.Notes, note)
	}
}

func (b *builder) build() error {
	b.ServerAudit = b.verb == audit && b.document.auditsServer()
	steps := []func() error{
		b.settings, b.general, b.margins, b.monitoring, b.load, b.upstreams, b.journeys, b.mix, b.leave, b.secrets, b.subscriptions,
		b.arms, b.faults, b.backends, b.observeSoak, b.sessions, b.deployCommands, b.faultsHaveAnArm, b.loadAfterProbes, b.shard, b.assertionsHaveASubject, b.agentsInJobs, b.journal,
	}
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

func (b *builder) general() (err error) {
	d := b.document
	b.Out = nearby(d.Out.Value)
	if d.Timeout.Given() {
		b.StartTimeout = max(b.StartTimeout, b.Timeout)
	}
	// A small seed is easy to read out and to type again.
	b.Seed = d.Seed.Or(1 + rand.Int64N(99_999))
	if b.Seed < 0 {
		return d.Seed.Errorf("%d is negative; give 0 or more", b.Seed)
	}
	b.Driver, err = b.findProgram(d.Driver)
	return err
}

func (b *builder) margins() error {
	d := b.document
	b.Gate.ForgivesDoubt = d.FailOn.Value == "regression"
	if b.Gate.Margin == 1 {
		// Taking 1 for 100% would let a build twice as slow through a gate meant to be strict.
		if written, _ := d.Margin.Node.Scalar(); !strings.Contains(written, "%") {
			return d.Margin.Errorf("%s has no unit; write 1%% or 100%%", written)
		}
	}
	if b.verb != capacity {
		return nil
	}
	if len(b.Capacity.SLO) == 0 {
		b.Capacity.SLO = []string{"p99<100ms", "errors<1%"}
	}
	if b.Capacity.Headroom >= 1 {
		return d.Headroom.Errorf("this leaves nothing of an instance to use; give less than 100%%, such as 30%%")
	}
	return nil
}

func (b *builder) monitoring() error {
	d := b.document
	if _, err := parseAddress(b.Soak.PprofURL, b.Soak.PprofURL); d.PprofURL.Given() && err != nil {
		return d.PprofURL.Errorf("not an HTTP URL; write it like http://127.0.0.1:6060/debug/pprof")
	}
	_, port, err := net.SplitHostPort(b.Soak.MetricsAddr)
	if _, portErr := strconv.ParseUint(port, 10, 16); d.MetricsAddr.Given() && cmp.Or(err, portErr) != nil {
		return d.MetricsAddr.Errorf("not a host and a port; write it like 127.0.0.1:9464")
	}
	return nil
}

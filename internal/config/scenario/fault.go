package scenario

import (
	"slices"
	"strings"
	"time"

	"github.com/mcpquake/mcpquake/chaos"
	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/internal/base/yamlfile"
)

const noFault = "none"

// fault is written as a mapping, or as KIND[,key=value]... like the flag.
type fault struct {
	Kind     at[faultKind]     `yaml:"kind" doc:"one of those that 'mcpquake list faults' prints"`
	At       at[time.Duration] `yaml:"at" doc:"when it first strikes, from the start of the arm"`
	Every    at[span]          `yaml:"every" doc:"the time between two strikes"`
	Count    at[repeats]       `yaml:"count" doc:"how many times it strikes"`
	For      at[span]          `yaml:"for" doc:"how long each strike lasts"`
	Share    at[fraction]      `yaml:"share" doc:"the share of calls, connections or users that it hits"`
	Upstream at[word]          `yaml:"upstream" doc:"the server that it strikes (default: each in turn)"`
	Backend  at[word]          `yaml:"backend" doc:"the host that a backend fault strikes (default: all)"`
	Status   at[backendStatus] `yaml:"status" doc:"the HTTP status of backend-error (default 503)"`
	By       at[span]          `yaml:"by" doc:"how long backend-slow holds each request (default 1s)"`
}

type faultKind string

func (v *faultKind) UnmarshalText(s []byte) error { return readKeyword(v, "fault", s) }

func (faultKind) choices() []string {
	var names []string
	for _, kind := range chaos.Kinds() {
		names = append(names, kind.Name)
	}
	return append(names, noFault)
}

func (f *fault) DecodeNode(n yamlfile.Node) error {
	type keys fault
	if !n.IsScalar() {
		return n.Decode((*keys)(f))
	}
	spec, err := n.Scalar()
	if err != nil {
		return err
	}
	parts := strings.Split(spec, ",")
	if strings.Contains(parts[0], "=") {
		return n.Errorf("%s does not start with a kind; write it like kill,count=2 (in a [list], put quotes around it)", yamlfile.Quote(spec))
	}
	settings := []string{"kind", parts[0]}
	for _, part := range parts[1:] {
		key, value, found := strings.Cut(part, "=")
		if !found {
			return n.Errorf("%s is not key=value; write it like kill,at=2s,count=3, and give each fault separately", yamlfile.Quote(part))
		}
		settings = append(settings, key, value)
	}
	return n.Mapping(settings...).Decode((*keys)(f))
}

func (b *builder) faults() error {
	d := b.document
	if d.Faults.Value == nil {
		return nil
	}
	if len(d.Faults.Value) > maxFaults {
		return d.Faults.Errorf("over the limit of %s; repeat one with every= or count=", text.Count(maxFaults, "fault"))
	}
	b.Faults = []Fault{}
	for _, item := range d.Faults.Value {
		if f := item.Value; f.Kind.Value == noFault {
			if len(d.Faults.Value) > 1 {
				return item.Errorf("none cannot go with other faults; remove it, or them")
			}
			return refuse("none takes no settings; remove this", f.At, f.Every, f.Count, f.For, f.Share, f.Upstream, f.Backend, f.Status, f.By)
		}
		f, err := b.fault(item)
		if err != nil {
			return err
		}
		b.Faults = append(b.Faults, f)
	}
	return nil
}

func (b *builder) fault(item at[fault]) (Fault, error) {
	written := item.Value
	f := Fault{
		Kind:     string(written.Kind.Value),
		Every:    time.Duration(written.Every.Value),
		Count:    int(written.Count.Value),
		For:      time.Duration(written.For.Value),
		Share:    float64(written.Share.Value),
		Backend:  string(written.Backend.Value),
		Status:   int(written.Status.Value),
		By:       time.Duration(written.By.Value),
		Upstream: -1,
	}
	if written.At.Given() {
		f.At = &written.At.Value
	}
	targets, err := b.upstreamsNamed(written.Upstream)
	switch {
	case err != nil:
		return f, err
	case f.Kind == "":
		return f, item.Errorf("the fault has no kind; add one, such as kind: kill")
	case written.Share.Given() && (f.Share == 0 || f.Share > 1):
		return f, written.Share.Errorf("give a share above 0%% and up to 100%%")
	case written.Backend.Given() && !f.failsBackend():
		return f, written.Backend.Errorf("%s is not a backend fault; remove this", f.Kind)
	case strings.ContainsAny(f.Backend, "/@"):
		return f, written.Backend.Errorf("give only the host, as in api.example.com or db:5432")
	case written.Status.Given() && f.Kind != "backend-error":
		return f, written.Status.Errorf("this is for backend-error; remove it")
	case written.By.Given() && f.Kind != "backend-slow":
		return f, written.By.Errorf("this is for backend-slow; remove it")
	case written.Share.Given() && f.failsBackend() && f.Kind != "backend-error":
		return f, written.Share.Errorf("%s hits every request; remove this", f.Kind)
	case written.Upstream.Given():
		f.Upstream = targets[0]
	}
	isProcess := slices.ContainsFunc(chaos.Kinds(), func(k chaos.Kind) bool { return k.Name == f.Kind && k.Family == "process" })
	for _, i := range targets {
		if u := b.Upstreams[i]; f.Kind == Deploy {
			if err := b.checkDeploy(item, u); err != nil {
				return f, err
			}
		} else if isProcess && !u.Owned() && u.RestartCmd == "" {
			return f, item.Errorf("%s needs the server's process, but mcpquake does not start %s; "+
				"give its command after --, add --restart-cmd, or remove the fault", f.Kind, u.Shown)
		}
	}
	return f, checkTiming(item, b.length())
}

// checkTiming refuses a fault that would come after the load has ended.
func checkTiming(item at[fault], length time.Duration) error {
	f := item.Value
	every := time.Duration(f.Every.Value)
	first := f.At.Or(every)
	const remedy = "make it earlier, or the duration longer"
	switch {
	case length == 0:
		return nil
	case first >= length:
		return item.Errorf("%s would strike at %s, but the load ends at %s; %s", f.Kind.Value, first, length, remedy)
	case every > 0 && int64(f.Count.Value-1) > int64((length-first-1)/every):
		return item.Errorf("%d strikes of %s, %s apart, do not fit in %s; lower the count, or make the duration longer",
			f.Count.Value, f.Kind.Value, every, length)
	}
	return nil
}

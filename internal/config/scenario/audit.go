package scenario

import (
	"cmp"
	"errors"
	"path/filepath"

	"github.com/mcpquake/mcpquake/internal/base/yamlfile"
)

func (b *builder) audit() error {
	d := b.document
	if !d.Command.Given() {
		return errors.New("audit needs the program to audit; give its command after --, as in: mcpquake audit -- my-gateway '{upstream_url}'")
	}
	if err := refuse("this is for the audit of a server; remove it, or what points the program at mcpquake's server", d.Config, d.Entry); err != nil {
		return err
	}
	b.Audit = &Audit{Policy: string(d.Policy.Value), SetupCmd: string(d.SetupCmd.Value), NoProbes: d.NoProbes.Value}
	if d.Template.Given() {
		content, err := yamlfile.ReadText(nearby(d.Template.Value))
		if err != nil {
			return d.Template.Errorf("%w", err)
		}
		b.template = string(content)
		b.Audit.Template, b.Audit.TemplateName = b.template, filepath.Base(string(d.Template.Value))
	}
	if d.Front.Given() && !d.URL.Given() {
		return d.Front.Errorf("without --url the subject's front is stdio; add --url, or remove this")
	}
	// Here the transport key is about the upstream, and front about the subject.
	subject := d.server
	subject.Transport = at[transport]{Value: transport(d.Front.Value), Node: d.Front.Node}
	var err error
	if b.Audit.Subject, err = b.upstream(subject, b.name); err != nil {
		return err
	}
	if d.TokenCmd.Given() && !d.URL.Given() {
		b.note(d.TokenCmd, "not used, because a stdio front takes no token; add --url for an HTTP front")
	}
	return cmp.Or(b.checkTemplate(b.Audit.Subject), b.behind())
}

// AtFront is the audit of a gateway's front as a server. front is the gateway, pointed at the servers behind it.
func (sc *Scenario) AtFront(front Upstream) *Scenario {
	at := *sc
	at.Audit, at.ServerAudit, at.Front, at.Upstreams = nil, true, true, []Upstream{front}
	at.Mix, at.Journeys, at.Subscriptions, at.Faults = nil, nil, nil, []Fault{}
	if front.TokenCmd == "" {
		at.Users = 1
	}
	return &at
}

func (b *builder) checkTemplate(subject Upstream) error {
	d := b.document
	switch handed := (&builder{template: b.Audit.SetupCmd}).uses(subject, "{config}"); {
	case handed && !d.Template.Given():
		return d.Command.Errorf("{config} is the filled-in copy of a template; add --template FILE")
	case !handed && d.Template.Given():
		return d.Template.Errorf("the subject is never handed this file; put {config} in its command or in --env")
	case d.Template.Given() && b.template == "":
		return d.Template.Errorf("the file is empty; write the subject's configuration in it")
	}
	return nil
}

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
	b.Audit = &Audit{Policy: string(d.Policy.Or("shared"))}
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
	behind, err := b.auditTransport(b.Audit.Subject)
	// A client that is offered 2026-07-28 takes it, and then has no session to lose.
	newest := string(d.UpstreamProtocol.Or("2025-11-25"))
	b.Upstreams = []Upstream{{Name: "built-in", Shown: "the built-in server", Transport: behind, Protocol: newest}}
	return cmp.Or(b.checkTemplate(b.Audit.Subject), err)
}

func (b *builder) checkTemplate(subject Upstream) error {
	d := b.document
	switch handed := new(builder).uses(subject, "{config}"); {
	case handed && !d.Template.Given():
		return d.Command.Errorf("{config} is the filled-in copy of a template; add --template FILE")
	case !handed && d.Template.Given():
		return d.Template.Errorf("the subject is never handed this file; put {config} in its command or in --env")
	case d.Template.Given() && b.template == "":
		return d.Template.Errorf("the file is empty; write the subject's configuration in it")
	}
	return nil
}

// auditTransport is how the subject reaches the built-in server.
func (b *builder) auditTransport(subject Upstream) (string, error) {
	asked := b.document.Transport
	switch {
	case b.uses(subject, "{upstream_cmd}"):
		if asked.Or(Stdio) != Stdio {
			return "", asked.Errorf("{upstream_cmd} is a stdio server; for %s, use {upstream_url}", asked.Value)
		}
		return Stdio, nil
	case !b.uses(subject, "{upstream_url}"):
		return "", b.document.Command.Errorf("nothing points the subject at mcpquake's server; " +
			"put {upstream_url} or {upstream_cmd} in its command, in --env or in --template; to test a server, use run")
	case asked.Value == Stdio:
		return "", asked.Errorf("{upstream_url} is an HTTP server; for stdio, use {upstream_cmd}")
	}
	return string(asked.Or(HTTP)), nil
}

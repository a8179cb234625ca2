package subject

import (
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/internal/engine/driver"
	"github.com/mcpquake/mcpquake/internal/engine/upstream"
	"github.com/mcpquake/mcpquake/targets/issuer"
)

// Filler fills in the placeholders of a subject's command, template and setup.
type Filler struct {
	servers *upstream.Set
	// parts has the values of each server's, by its name.
	parts map[string]map[string]string
}

// NewFiller writes the launchers that the subject is handed. behind are the taps.
func NewFiller(servers *upstream.Set, behind []driver.Server) (_ *Filler, err error) {
	f := &Filler{servers, map[string]map[string]string{}}
	for i, u := range servers.Servers {
		if f.parts[u.Spec.Name], err = partsOf(servers, u, behind[i]); err != nil {
			return nil, err
		}
	}
	return f, nil
}

// For fills a text in for the copy of the subject that has that port.
func (f *Filler) For(port string) func(string) string {
	own := strings.NewReplacer(upstream.PortPlaceholder, port, "{config}", f.config(port))
	return func(s string) string {
		return f.servers.Scenario.Audit.Fill(own.Replace(s), func(part, server string) string { return f.parts[server][part] })
	}
}

func (f *Filler) config(port string) string {
	return filepath.Join(f.servers.Keeper.Dir(), "config-"+port+"-"+f.servers.Scenario.Audit.TemplateName)
}

// WriteConfig writes that copy's template, if there is one.
func (f *Filler) WriteConfig(port string) error {
	template := f.servers.Scenario.Audit.Template
	if template == "" {
		return nil
	}
	return os.WriteFile(f.config(port), []byte(f.For(port)(template)), 0o600)
}

// partsOf returns the values of one server's placeholders. behind is its tap.
func partsOf(servers *upstream.Set, u *upstream.Server, behind driver.Server) (map[string]string, error) {
	if u.Stdio() {
		// A client may give its servers a bare environment, so the launcher carries ours, with the keeper's marker.
		env := append(slices.Clone(behind.Env), servers.Keeper.Marker(Owner))
		launcher, err := writeLauncher(filepath.Join(servers.Keeper.Dir(), u.Name()), behind.Command, env)
		return map[string]string{scenario.PartCmd: launcher}, err
	}
	address, err := url.Parse(behind.URL)
	if err != nil {
		return nil, err
	}
	parts := map[string]string{scenario.PartURL: behind.URL, scenario.PartHost: address.Hostname(), scenario.PartPort: address.Port()}
	if len(behind.Credentials) > 0 {
		grant, secret := behind.Credentials[0], u.Credentials.Issuer.ClientSecret
		parts[scenario.PartToken], parts[scenario.PartTokenURL] = grant.Access, grant.TokenURL
		parts[scenario.PartClientID], parts[scenario.PartClientSecret] = issuer.ClientID(0), secret
		servers.Secrets.Add(grant.Access, secret)
	}
	return parts, nil
}

package subject

import (
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/internal/engine/driver"
	"github.com/mcpquake/mcpquake/internal/engine/upstream"
	"github.com/mcpquake/mcpquake/targets/issuer"
)

// placeholders writes the files that the subject is handed, and returns what fills a text in.
func placeholders(servers *upstream.Set, behind []driver.Server, port int) (fill func(string) string, err error) {
	audit := servers.Scenario.Audit
	parts := map[string]map[string]string{}
	for i, u := range servers.Servers {
		if parts[u.Spec.Name], err = partsOf(servers, u, behind[i]); err != nil {
			return nil, err
		}
	}
	config := filepath.Join(servers.Keeper.Dir(), "config-"+audit.TemplateName)
	own := strings.NewReplacer(upstream.PortPlaceholder, strconv.Itoa(port), "{config}", config)
	fill = func(s string) string {
		return audit.Fill(own.Replace(s), func(part, server string) string { return parts[server][part] })
	}
	if audit.Template != "" {
		err = os.WriteFile(config, []byte(fill(audit.Template)), 0o600)
	}
	return fill, err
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

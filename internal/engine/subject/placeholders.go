package subject

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/kballard/go-shellquote"

	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/internal/engine/driver"
	"github.com/mcpquake/mcpquake/internal/engine/upstream"
	"github.com/mcpquake/mcpquake/targets"
)

func fillPlaceholders(servers *upstream.Set, described *scenario.Upstream, behind driver.Server) error {
	audit, folder := servers.Scenario.Audit, servers.Keeper.Dir()
	port, err := targets.FreePort()
	if err != nil {
		return err
	}
	launcher, config, token := filepath.Join(folder, "upstream"), filepath.Join(folder, "config-"+audit.TemplateName), ""
	if len(behind.Credentials) > 0 {
		token = behind.Credentials[0].Access
		servers.Secrets.Add(token)
	}
	values := strings.NewReplacer("{upstream_url}", behind.URL, "{upstream_cmd}", launcher, upstream.TokenPlaceholder, token,
		upstream.PortPlaceholder, fmt.Sprint(port), "{config}", config)
	upstream.Fill(described, values)
	if len(behind.Command) > 0 {
		// A client may give its servers a bare environment, so the script carries ours, with the keeper's marker.
		env := append(slices.Clone(behind.Env), servers.Keeper.Marker(Owner))
		script := "#!/bin/sh\nexport " + shellquote.Join(env...) + "\nexec " + shellquote.Join(behind.Command...) + "\n"
		if err := os.WriteFile(launcher, []byte(script), 0o700); err != nil {
			return err
		}
	}
	if audit.Template == "" {
		return nil
	}
	return os.WriteFile(config, []byte(values.Replace(audit.Template)), 0o600)
}

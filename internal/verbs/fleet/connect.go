package fleet

import (
	"context"
	"fmt"
	"log/slog"
	"os"

	"github.com/spf13/pflag"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/contrib/envconfig"
	"go.temporal.io/sdk/log"

	"github.com/mcpquake/mcpquake/internal/cli"
	"github.com/mcpquake/mcpquake/internal/config/scenario"
)

// temporalFlags are named as in Temporal's own command, and each stands in for one of its variables.
var temporalFlags = []struct{ name, variable, help string }{
	{"address", "TEMPORAL_ADDRESS", "the server's `HOST:PORT`"},
	{"namespace", "TEMPORAL_NAMESPACE", "its `NAMESPACE`"},
	{"api-key", "TEMPORAL_API_KEY", "an API `KEY`, which turns TLS on"},
	{"temporal-tls", "TEMPORAL_TLS", "connect with TLS"},
	{"tls", "TEMPORAL_TLS", "the same as --temporal-tls"},
	{"tls-cert-path", "TEMPORAL_TLS_CLIENT_CERT_PATH", "the client's certificate `FILE`"},
	{"tls-key-path", "TEMPORAL_TLS_CLIENT_KEY_PATH", "its private key `FILE`"},
	{"tls-ca-path", "TEMPORAL_TLS_SERVER_CA_CERT_PATH", "the `FILE` of the server's authority"},
	{"tls-server-name", "TEMPORAL_TLS_SERVER_NAME", "the `NAME` in the server's certificate"},
	{"config-file", "TEMPORAL_CONFIG_FILE", "a temporal.toml `FILE`"},
	{"profile", "TEMPORAL_PROFILE", "the `NAME` of a profile in it"},
}

// connection is the environment as Temporal's loader sees it, with the flags written over it.
type connection struct {
	flags map[string]*pflag.Flag
}

// bindConnection leaves --tls to the scenario, on a verb that has one.
func bindConnection(set *pflag.FlagSet) connection {
	c := connection{map[string]*pflag.Flag{}}
	for _, f := range temporalFlags {
		if set.Lookup(f.name) != nil {
			continue
		}
		if help := f.help + " ($" + f.variable + ")"; f.variable == "TEMPORAL_TLS" {
			set.Bool(f.name, false, help)
		} else {
			set.String(f.name, "", help)
		}
		c.flags[f.name] = set.Lookup(f.name)
		group(set, "Temporal", f.name)
	}
	return c
}

func group(set *pflag.FlagSet, heading string, names ...string) {
	for _, name := range names {
		// It fails only for a flag that is unknown.
		_ = set.SetAnnotation(name, scenario.GroupAnnotation, []string{heading})
	}
}

func (c connection) Environ() []string { return os.Environ() }

func (c connection) LookupEnv(variable string) (string, bool) {
	for _, f := range temporalFlags {
		if flag := c.flags[f.name]; f.variable == variable && flag != nil && flag.Changed {
			return flag.Value.String(), true
		}
	}
	return os.LookupEnv(variable)
}

// options has no HostPort if nothing gave an address.
func (c connection) options() (client.Options, error) {
	options, err := envconfig.LoadClientOptions(envconfig.LoadClientOptionsRequest{EnvLookup: c})
	if err != nil {
		return options, cli.Usage(fmt.Errorf("the settings for Temporal: %w", err))
	}
	return options, nil
}

func dial(ctx context.Context, options client.Options, logs slog.Handler) (client.Client, error) {
	if options.HostPort == "" {
		options.HostPort = client.DefaultHostPort
	}
	options.Logger = log.NewStructuredLogger(slog.New(logs))
	c, err := client.DialContext(ctx, options)
	if err != nil {
		return nil, fmt.Errorf("cannot reach Temporal at %s: %w", options.HostPort, err)
	}
	return c, nil
}

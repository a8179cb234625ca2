package record

import (
	"net/http"
	"strings"

	"github.com/mcpquake/mcpquake/internal/base/secret"
)

const secretLeftOut = "A secret in an argument was written as " + secret.Mask + ": put in one for testing, or take it from a data file."

func (r *Recording) withoutSecrets(value string) string {
	clean := r.secrets.Scrub(value)
	if clean != value {
		r.warn(secretLeftOut)
	}
	return clean
}

func (r *Recording) learnSecrets(values []string) {
	r.secrets.Add(values...)
	r.learned = r.learned || len(values) > 0
}

// scrubAgain hides a secret that the host had sent before a name gave it away.
func (r *Recording) scrubAgain() {
	if !r.learned {
		return
	}
	for _, n := range r.texts {
		*n = *word(r.withoutSecrets(n.Value))
	}
	r.learned = false
}

// noteHeaders keeps the host's own headers for the scenario, which names a variable for each secret one.
func (r *Recording) noteHeaders(header http.Header) {
	r.change(func() {
		for name, values := range header {
			for _, value := range values {
				r.learnSecrets(secret.InPair(name, value))
			}
			scheme, _, _ := strings.Cut(values[0], " ")
			switch {
			case name == "Authorization" && strings.EqualFold(scheme, "Bearer"):
				r.flags["token-env"] = tokenVariable
			// A replay keeps its own cookies, and sends the protocol's headers itself.
			case name == "Cookie", strings.HasPrefix(name, "Mcp-"), strings.HasPrefix(name, "X-Forwarded-"):
			case secret.InVariable(name, values[0]) || strings.HasPrefix(name, "X-") && len(r.flags) < 50:
				r.flags["header "+name] = name + ": " + values[0]
			}
		}
	})
}

const tokenVariable = "MCP_TOKEN"

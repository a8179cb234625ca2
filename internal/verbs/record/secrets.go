package record

import (
	"net/http"
	"regexp"
	"strings"

	"github.com/mcpquake/mcpquake/internal/base/secret"
)

const secretLeftOut = "A secret in an argument was written as " + secret.Mask + ": put in one for testing, or take it from a data file."

var (
	// secretKey is narrower than a variable's telltales, since key, author and page_token are ordinary arguments.
	secretKey = regexp.MustCompile(`(?i)pass(word|wd|phrase|code)|secret($|[^a])|credential|authorization|cookie|(api|access|private|signing)[_-]?key|` +
		`(^|(access|auth|api|bearer|refresh|session|id|user|bot|github)[_-]?)token$|^(pin|otp|jwt|pwd|pass|auth)$`)
	// tokenShape matches the keys of well-known issuers, a JWT, a bearer token and a PEM private key.
	tokenShape = regexp.MustCompile(`\b(?:(?:sk|rk)[-_]|gh[pousr]_|github_pat_|glpat-|xox[a-z]-)[\w-]{16,}|\bAKIA[A-Z0-9]{16}\b|\beyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*|` +
		`\bBearer [\w.~+/=-]{12,}|(?s:-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(?:-----END [A-Z ]*-----|$))`)
)

func (r *Recording) withoutSecrets(value string) string {
	r.secrets.Add(secret.PasswordsIn(value)...)
	clean := tokenShape.ReplaceAllString(r.secrets.Scrub(value), secret.Mask)
	if clean != value {
		r.warn(secretLeftOut)
	}
	return clean
}

// noteHeaders keeps the host's own headers for the scenario, which names a variable for each secret one.
func (r *Recording) noteHeaders(header http.Header) {
	r.change(func() {
		for name, values := range header {
			if secret.Named(name) {
				r.secrets.Add(values...)
			}
			scheme, _, _ := strings.Cut(values[0], " ")
			switch {
			case name == "Authorization" && strings.EqualFold(scheme, "Bearer"):
				r.flags["token-env"] = tokenVariable
			// A replay keeps its own cookies, and sends the protocol's headers itself.
			case name == "Cookie", strings.HasPrefix(name, "Mcp-"), strings.HasPrefix(name, "X-Forwarded-"):
			case secret.Named(name) || strings.HasPrefix(name, "X-") && len(r.flags) < 50:
				r.flags["header "+name] = name + ": " + values[0]
			}
		}
	})
}

const tokenVariable = "MCP_TOKEN"

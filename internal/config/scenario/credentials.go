package scenario

import (
	"cmp"
	"os"
	"slices"
	"strings"

	"github.com/mcpquake/mcpquake/internal/base/text"
)

// UserMark, in a client's id, is the user's index.
const UserMark = "{user}"

// preferCredentialFlags drops the file's source of tokens, if a flag gives another.
func (s *server) preferCredentialFlags() {
	if !byFlag(s.TokenEnv) && !byFlag(s.TokenCmd) && !byFlag(s.ClientID) {
		return
	}
	drop(&s.TokenEnv)
	drop(&s.TokenCmd)
	if !byFlag(s.ClientID) {
		drop(&s.ClientID)
		drop(&s.ClientSecretEnv)
		drop(&s.Scope)
	}
}

func (b *builder) checkCredentials(s server, u Upstream) error {
	if s.TokenEnv.Given() && s.TokenCmd.Given() {
		return s.TokenCmd.Errorf("--token-env already gives the token; use one or the other")
	}
	if slices.ContainsFunc(u.Headers, func(line string) bool { return headerName(line) == "authorization" }) {
		if err := refuse("an Authorization header already gives the credential; use one or the other", s.TokenEnv, s.TokenCmd, s.ClientID); err != nil {
			return err
		}
	}
	return cmp.Or(b.checkClient(s, u), b.checkVariable(s.TokenEnv, "token"), b.checkVariable(s.ClientSecretEnv, "secret"))
}

func (b *builder) checkClient(s server, u Upstream) error {
	switch {
	case !s.ClientID.Given():
		return refuse("this is for the client-credentials grant; add --client-id, or remove this", s.ClientSecretEnv, s.Scope)
	case u.URL == "":
		return s.ClientID.Errorf("only your own HTTP server can say where its tokens come from; add --url, or remove this")
	case b.Audit != nil:
		return s.ClientID.Errorf("a gateway's users get their tokens from --token-cmd or --token-env; use one of those")
	case !s.ClientSecretEnv.Given():
		return s.ClientID.Errorf("the client needs its secret; export it, and name the variable with --client-secret-env")
	case b.Users > 1 && !strings.Contains(u.ClientID, UserMark):
		return s.ClientID.Errorf("one client is one user, and there are %d; put %s in the id for the user's index, or use --token-cmd", b.Users, UserMark)
	}
	return refuse("--client-id already gets the tokens; use one or the other", s.TokenEnv, s.TokenCmd)
}

var variableSyntax = text.Pattern(`^[A-Z_][A-Z0-9_]{0,47}$|^[a-z_]{1,32}$`)

// checkVariable requires the named environment variable to hold what, in one line.
func (b *builder) checkVariable(named at[word], what string) error {
	if !named.Given() || b.remote {
		return nil
	}
	name := string(named.Value)
	switch value := strings.TrimSpace(os.Getenv(name)); {
	case value == "" && !variableSyntax().MatchString(name):
		// What does not look like a name may be the value itself, so it is not shown.
		return named.Errorf("no environment variable of that name is set; give the variable's name, without $, not its value")
	case value == "":
		return named.Errorf("the environment variable %s is not set, or is empty; export the %s in it", name, what)
	case new(headers).add("Authorization", value) != nil:
		return named.Errorf("the %s in %s holds a line break or a control character; remove it", what, name)
	}
	return nil
}

package issuer

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"strings"
)

// Signer returns a mint of unique tokens that Verify accepts under the same
// secret, so a server can check them with no memory and across restarts.
func Signer(secret string) func(ctx context.Context, user int) (string, error) {
	return func(_ context.Context, user int) (string, error) {
		return sign(secret, fmt.Sprintf("quake.%d.%s", user, rand.Text())), nil
	}
}

// Verify reports whether token was signed with secret.
func Verify(secret, token string) bool {
	dot := strings.LastIndexByte(token, '.')
	return dot >= 0 && hmac.Equal([]byte(token), []byte(sign(secret, token[:dot])))
}

func sign(secret, claim string) string {
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write([]byte(claim))
	return claim + "." + base64.RawURLEncoding.EncodeToString(mac.Sum(nil)[:18])
}

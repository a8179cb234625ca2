package issuer

import (
	"encoding/json"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestClientCredentialsRenewAGrantUntilItIsRevoked(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		i := New(Signer("s"))
		i.ClientSecret, i.Lifetime = "a b", time.Minute
		ask := func(id string, want int) string {
			t.Helper()
			r, w := httptest.NewRequest("POST", "/token", strings.NewReader("grant_type=client_credentials")), httptest.NewRecorder()
			r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
			r.SetBasicAuth(id, "a+b")
			i.ServeHTTP(w, r)
			var got map[string]any
			if _ = json.Unmarshal(w.Body.Bytes(), &got); w.Code != want || want == 200 && (got["expires_in"] != 60.0 || got["refresh_token"] != nil) {
				t.Fatalf("%s got %d %v", id, w.Code, got)
			}
			token, _ := got["access_token"].(string)
			return token
		}
		first := ask(ClientID(2), 200)
		expect(t, i, first, 2, 0, false)
		time.Sleep(time.Minute)
		expect(t, i, first, 2, 0, true)
		expect(t, i, ask(ClientID(2), 200), 2, 0, false)
		i.Revoke(2)
		for _, id := range []string{ClientID(2), "2", "user--1", ClientID(maxClients)} {
			ask(id, 401)
		}
	})
}

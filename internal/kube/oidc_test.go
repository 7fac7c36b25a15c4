package kube

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/kubewake/kubewake/internal/config"
	"github.com/kubewake/kubewake/internal/testenv"
)

// idToken is not signed, since only an API server looks at the signature.
func idToken(life time.Duration) string {
	return "e30." + base64.RawURLEncoding.EncodeToString(fmt.Appendf(nil, `{"exp":%d}`, time.Now().Add(life).Unix())) + ".e30"
}

func TestOIDC(t *testing.T) {
	valid, expired := idToken(time.Hour), idToken(-time.Hour)
	for name, c := range map[string]struct {
		token     string
		writable  bool
		refreshes int32
	}{
		"a valid token is used":               {valid, true, 0},
		"an expired one is refreshed":         {expired, true, 1},
		"also if the new one cannot be saved": {expired, false, 1},
	} {
		t.Run(name, func(t *testing.T) {
			var refreshes atomic.Int32
			// One server is both the issuer and the API server.
			server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				w.Header().Set("Content-Type", "application/json")
				switch {
				case r.URL.Path == "/.well-known/openid-configuration":
					fmt.Fprintf(w, `{"token_endpoint":"https://%s/token"}`, r.Host)
				case r.URL.Path == "/token" && r.FormValue("refresh_token") == "first-refresh":
					refreshes.Add(1)
					fmt.Fprintf(w, `{"access_token":"a","refresh_token":"second-refresh","id_token":%q}`, valid)
				case r.Header.Get("Authorization") == "Bearer "+valid:
					fmt.Fprint(w, `{"apiVersion":"v1","kind":"Namespace","metadata":{"uid":"the-cluster"}}`)
				default:
					w.WriteHeader(http.StatusUnauthorized)
				}
			}))
			defer server.Close()
			ca := base64.StdEncoding.EncodeToString([]byte("-----BEGIN CERTIFICATE-----\n" +
				base64.StdEncoding.EncodeToString(server.Certificate().Raw) + "\n-----END CERTIFICATE-----\n"))
			path := testenv.WriteFile(t, "kubeconfig", fmt.Sprintf(`
clusters: [{name: a, cluster: {server: %[1]q, certificate-authority-data: %[2]s}}]
contexts: [{name: a, context: {cluster: a, user: a}}]
current-context: a
users:
  - name: a
    user:
      auth-provider:
        name: oidc
        config: {idp-issuer-url: %[1]q, idp-certificate-authority-data: %[2]s, client-id: %[4]q, id-token: %[3]s, refresh-token: first-refresh}
`, server.URL, ca, c.token, name))
			if !c.writable {
				// Saving starts by making this file. Unlike a file's mode, that also stops root.
				testenv.Must(t, os.Mkdir(path+".lock", 0o700))
			}

			rc, err := RESTConfig(config.Kubernetes{Kubeconfig: path})
			testenv.Must(t, err)
			for range 2 {
				if got, err := Identity(t.Context(), rc); got != "the-cluster" || err != nil {
					t.Fatalf("got %q, %v", got, err)
				}
			}
			text, err := os.ReadFile(path)
			testenv.Must(t, err)
			if saved := strings.Contains(string(text), "second-refresh"); refreshes.Load() != c.refreshes || saved != (c.writable && c.refreshes > 0) {
				t.Errorf("%d refreshes, saved %t", refreshes.Load(), saved)
			}
		})
	}
}

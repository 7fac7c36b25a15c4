package testenv

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/nats-io/nats.go/jetstream"
)

// tenantDoc returns a part of the tenant's set-up in docs/security.md, for another namespace than shop.
func tenantDoc(t TB, pattern, namespace string) string {
	t.Helper()
	page, err := os.ReadFile(filepath.Join(Root(t), "docs", "security.md"))
	Must(t, err)
	found := regexp.MustCompile(pattern).Find(page)
	if found == nil {
		t.Fatalf("docs/security.md has no %s", pattern)
	}
	return strings.ReplaceAll(string(found), ".shop.", "."+namespace+".")
}

// TenantUser returns the documented NATS user "shop", with the password "secret", for a namespace of the cluster "prod".
func TenantUser(t TB, namespace string) string {
	t.Helper()
	return strings.Replace(tenantDoc(t, `(?ms)^\{\n  user: shop.*?^\}`, namespace), "$SHOP_PASSWORD", "secret", 1)
}

// AddTenantStream makes that user's documented stream, and returns its name.
func AddTenantStream(t TB, js jetstream.JetStream, namespace string) string {
	t.Helper()
	var config jetstream.StreamConfig
	Must(t, json.Unmarshal([]byte(tenantDoc(t, `(?ms)^\{\n  "name": "TENANT.*?^\}`, namespace)), &config))
	_, err := js.CreateStream(t.Context(), config)
	Must(t, err)
	return config.Name
}

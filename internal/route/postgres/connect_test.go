package postgres

import (
	"crypto/tls"
	"maps"
	"net"
	"strings"
	"testing"
	"time"
)

// libpqKeywords are those of Postgres 18, but for the two that are settings of the server too.
const libpqKeywords = `host hostaddr port dbname user password passfile require_auth channel_binding connect_timeout client_encoding
	fallback_application_name keepalives keepalives_idle keepalives_interval keepalives_count tcp_user_timeout replication gssencmode
	sslmode requiressl sslnegotiation sslcompression sslcert sslkey sslkeylogfile sslpassword sslcertmode sslrootcert sslcrl sslcrldir
	sslsni requirepeer ssl_min_protocol_version ssl_max_protocol_version min_protocol_version max_protocol_version krbsrvname gsslib
	gssdelegation scram_client_key scram_server_key service target_session_attrs load_balance_hosts oauth_issuer oauth_client_id
	oauth_client_secret oauth_scope`

func TestNoLibpqKeywordIsSentToTheServer(t *testing.T) {
	want := map[string]string{"client_encoding": "UTF8"}
	for keyword := range strings.FieldsSeq(libpqKeywords) {
		for _, value := range []string{"", "0", "1", "disable", "TLSv1.3"} {
			cfg, err := connConfig("postgres://db.test/db?" + keyword + "=" + value)
			if err != nil {
				continue
			}
			if delete(cfg.RuntimeParams, "application_name"); !maps.Equal(cfg.RuntimeParams, want) {
				t.Errorf("%s=%s sends %v", keyword, value, cfg.RuntimeParams)
			}
		}
	}
}

func TestLibpqOptionsAreApplied(t *testing.T) {
	t.Setenv("PGSSLMINPROTOCOLVERSION", "TLSv1.3")
	cfg, err := connConfig("postgres://a.test,b.test/db?sslmode=require&ssl_max_protocol_version=tlsv1.3&fallback_application_name=x")
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []*tls.Config{cfg.TLSConfig, cfg.Fallbacks[0].TLSConfig} {
		if c.MinVersion != tls.VersionTLS13 || c.MaxVersion != tls.VersionTLS13 {
			t.Errorf("TLS versions %x to %x", c.MinVersion, c.MaxVersion)
		}
	}
	if name := cfg.RuntimeParams["application_name"]; name != "x" {
		t.Errorf("application_name is %q", name)
	}

	if _, err := connConfig("postgres://db.test/db?ssl_max_protocol_version=TLSv1.2"); err == nil {
		t.Error("no TLS version is left, and there is no error")
	}

	got := dialer(map[string]string{"keepalives_idle": "30", "keepalives_interval": "5", "keepalives_count": "2"}, 0).KeepAliveConfig
	if got != (net.KeepAliveConfig{Enable: true, Idle: 30 * time.Second, Interval: 5 * time.Second, Count: 2}) {
		t.Errorf("keepalives: %+v", got)
	}
	if off := dialer(map[string]string{"keepalives": "0"}, 0); off.KeepAliveConfig.Enable || off.KeepAlive >= 0 {
		t.Errorf("keepalives=0: %+v", off)
	}

	t.Setenv("PGGSSENCMODE", "require")
	if _, err := connConfig("postgres://db.test/db"); err == nil || !strings.Contains(err.Error(), "PGGSSENCMODE sets gssencmode") {
		t.Errorf("got %v", err)
	}
}

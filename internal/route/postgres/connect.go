package postgres

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/kubewake/kubewake/internal/config"
	"github.com/kubewake/kubewake/internal/config/libpq"
)

var tlsVersions = map[string]uint16{"tlsv1": tls.VersionTLS10, "tlsv1.1": tls.VersionTLS11, "tlsv1.2": tls.VersionTLS12, "tlsv1.3": tls.VersionTLS13}

// connConfig returns the settings for a URL, with the options of libpq that pgx does not know applied.
func connConfig(url string) (*pgx.ConnConfig, error) {
	if _, err := config.ParsePostgresURL(url); err != nil {
		return nil, fmt.Errorf("what postgres.urlFile holds %w", err)
	}
	cfg, err := pgx.ParseConfig(url)
	if err != nil {
		// pgx's own words quote the URL.
		return nil, errors.New("the Postgres URL cannot be used; check its port and its options, and the files that those name")
	}
	options, err := takeLibpqOptions(cfg.RuntimeParams)
	if err != nil {
		return nil, err
	}
	cfg.DialFunc = dialer(options, cfg.ConnectTimeout).DialContext
	oldest := cmp.Or(tlsVersions[strings.ToLower(options["ssl_min_protocol_version"])], tls.VersionTLS12)
	newest := cmp.Or(tlsVersions[strings.ToLower(options["ssl_max_protocol_version"])], tls.VersionTLS13)
	if newest < oldest {
		// Every handshake would fail, and sslmode=prefer would go on without TLS.
		return nil, errors.New("ssl_max_protocol_version is below ssl_min_protocol_version, whose default is TLSv1.2; raise it")
	}
	configs := []*tls.Config{cfg.TLSConfig}
	for _, fallback := range cfg.Fallbacks {
		configs = append(configs, fallback.TLSConfig)
	}
	for _, c := range configs {
		if c != nil {
			c.MinVersion, c.MaxVersion = oldest, newest
		}
	}
	cfg.RuntimeParams["client_encoding"] = "UTF8"
	cfg.RuntimeParams["application_name"] = cmp.Or(cfg.RuntimeParams["application_name"], options["fallback_application_name"], "kubewake")
	// A pooler may give each transaction another server connection, so no statement is prepared ahead.
	cfg.DefaultQueryExecMode = pgx.QueryExecModeExec
	return cfg, nil
}

// takeLibpqOptions moves libpq's options out of the settings for the server. pgx also reads a service file and
// the PG variables, so an option from there is not dropped either.
func takeLibpqOptions(settings map[string]string) (map[string]string, error) {
	options := map[string]string{}
	for name := range libpq.Options {
		value, set := settings[name]
		origin := "the Postgres service file"
		if !set {
			origin = "PG" + strings.ToUpper(strings.ReplaceAll(name, "_", ""))
			value = os.Getenv(origin)
		}
		if err := libpq.CheckOption(name, value); err != nil {
			return nil, fmt.Errorf("%s %w", origin, err)
		}
		options[name] = value
		delete(settings, name)
	}
	return options, nil
}

func dialer(options map[string]string, timeout time.Duration) *net.Dialer {
	number := func(name string) int {
		n, _ := strconv.Atoi(options[name]) // An option that is not set gives 0, which is the default.
		return n
	}
	d := &net.Dialer{Timeout: timeout, KeepAlive: -1, KeepAliveConfig: net.KeepAliveConfig{
		Enable:   options["keepalives"] == "" || number("keepalives") != 0,
		Idle:     time.Duration(number("keepalives_idle")) * time.Second,
		Interval: time.Duration(number("keepalives_interval")) * time.Second,
		Count:    number("keepalives_count"),
	}}
	setUserTimeout(d, number("tcp_user_timeout"))
	return d
}

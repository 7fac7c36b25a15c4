package config

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/url"
	"slices"
	"strings"

	"github.com/kubewake/kubewake/internal/config/libpq"
)

// A URL's host is shown in logs and its login is not, so the parsers here refuse a URL in which one could pass
// for the other. Their errors repeat no part of it, since a password could be anywhere in a malformed URL.

const encodeLogin = "percent-encode the punctuation in its user and password (@ is %40, / is %2F, ? is %3F, # is %23, a comma is %2C and % is %25)"

func errAmbiguous(kind string) error {
	return fmt.Errorf("is no %s URL as written, since it can be read in two ways; %s, and any @ after the host", kind, encodeLogin)
}

// ambiguous reports whether a login could end at another @ than the one before the host.
func ambiguous(text string) bool {
	_, text, _ = strings.Cut(text, "://")
	hostEnd := strings.IndexAny(text, "/?#")
	return strings.Count(text, "@") > 1 || hostEnd >= 0 && strings.Contains(text[hostEnd:], "@")
}

// ParseHTTPURL reads a receiver's URL.
func ParseHTTPURL(text string) (*url.URL, error) {
	u, err := url.Parse(text)
	if ambiguous(text) && (err != nil || u.User != nil || strings.Contains(u.Fragment, "@") || !clearlyHost(u)) {
		return nil, errAmbiguous("HTTP")
	}
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" || !validPort(u.Port()) || strings.ContainsFunc(text, blank) {
		return nil, errors.New("is no HTTP URL; write one that starts with https:// or http:// and has a host and no spaces, and " + encodeLogin)
	}
	return u, nil
}

// clearlyHost reports whether a URL's host and port are unlike the start of a token, or of user:password.
// Such a URL may have an @ in its path or query, as those of Teams do.
func clearlyHost(u *url.URL) bool {
	name := u.Hostname()
	if name == "localhost" || net.ParseIP(name) != nil {
		return true
	}
	return strings.Contains(name, ".") && slices.Contains([]string{name, name + ":80", name + ":443"}, u.Host)
}

// ParsePostgresURL reads a database's URL, and checks its options.
func ParsePostgresURL(text string) (*url.URL, error) {
	if ambiguous(text) {
		return nil, errAmbiguous("Postgres")
	}
	u, err := url.Parse(text)
	// pgx takes text with any other start for a list of keywords.
	if err != nil || !strings.HasPrefix(text, "postgres://") && !strings.HasPrefix(text, "postgresql://") {
		return nil, errors.New("is no Postgres URL; write postgres://user:password@host:5432/database, and " + encodeLogin)
	}
	_, query, _ := strings.Cut(text, "?")
	if err := libpq.CheckQuery(query); err != nil {
		return nil, err
	}
	return u, nil
}

// ParseURL returns the route's URL, which it reads from urlFile if that is set.
func (r Route) ParseURL() (*url.URL, error) {
	_, address := r.Destination()
	if address.URLFile != "" {
		content, err := ReadFile(address.URLFile)
		if err != nil {
			return nil, err
		}
		address.URL = strings.TrimSpace(string(content))
	}
	if r.Postgres != nil {
		return ParsePostgresURL(address.URL)
	}
	return ParseHTTPURL(address.URL)
}

// CheckURLFiles reports what is wrong in each route's urlFile. It skips a file that it cannot read, which may
// exist only where the route runs. [Load] does not call it, since a bad file must stop only its own route.
func (c *Config) CheckURLFiles() error {
	var r report
	for i, route := range c.Routes {
		if _, err := route.ParseURL(); err != nil && !errors.As(err, new(*fs.PathError)) {
			kind, _ := route.Destination()
			r.add(place{}, fmt.Sprintf("routes[%d].%s.urlFile", i, kind), "the URL in this file %v", err)
		}
	}
	return r.err()
}

// ParseNATSURLs reads a list of NATS servers.
func ParseNATSURLs(text string) ([]*url.URL, error) {
	var servers []*url.URL
	for i, address := range natsAddresses(text) {
		const fix = encodeLogin + ", or move them to nats.user and nats.passwordFile"
		u, err := natsURL(address)
		switch {
		case err != nil || u.Hostname() == "" || !validPort(u.Port()):
			return nil, fmt.Errorf("address %d of nats.url is malformed; write nats://host:4222, and %s", i+1, fix)
		case !slices.Contains([]string{"nats", "tls", "ws", "wss"}, u.Scheme):
			return nil, fmt.Errorf("address %d of nats.url has another scheme than NATS uses; start it with nats://, tls://, ws:// or wss://", i+1)
		case ambiguous(withScheme(address)):
			return nil, fmt.Errorf("address %d of nats.url can be read in two ways; %s", i+1, fix)
		// The comma before it could be part of a password, unless the login is one that was written before.
		case i > 0 && u.User != nil && address != withScheme(address) && u.User.String() != servers[i-1].User.String():
			return nil, fmt.Errorf("address %d of nats.url can be read in two ways; start each address with nats:// or tls://, and %s", i+1, fix)
		}
		servers = append(servers, u)
	}
	return servers, nil
}

func parseURLs(text string) (string, error) {
	if _, err := ParseNATSURLs(text); err != nil {
		return "", err
	}
	return strings.Join(natsAddresses(text), ","), nil
}

func natsAddresses(text string) []string {
	addresses := strings.FieldsFunc(text, func(r rune) bool { return r == ',' || r == '\n' })
	for i := range addresses {
		addresses[i] = strings.TrimSpace(addresses[i])
	}
	return addresses
}

func natsURL(address string) (*url.URL, error) { return url.Parse(withScheme(address)) }

func withScheme(address string) string {
	if strings.Contains(address, "://") {
		return address
	}
	return "nats://" + address
}

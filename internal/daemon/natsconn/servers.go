package natsconn

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"

	"github.com/kubewake/kubewake/internal/config"
)

// LocalURL returns the URL by which this machine reaches a server that listens on host and port.
func LocalURL(host, port string) string {
	if host == "" || net.ParseIP(host).IsUnspecified() {
		host = "127.0.0.1"
	}
	return "nats://" + net.JoinHostPort(host, port)
}

// parseServers returns the URLs to dial, and the same as text that is safe to show.
// Its errors never quote a URL, which may hold a password; those of nats.go do.
func parseServers(cfg config.NATS) (servers []string, addresses string, err error) {
	if cfg.URL == "" {
		host, port, err := net.SplitHostPort(cfg.Embedded.Listen)
		if err != nil {
			return nil, "", fmt.Errorf("nats.embedded.listen must be host:port: %w", err)
		}
		local := LocalURL(host, port)
		return []string{local}, local, nil
	}
	var shown []string
	for server := range strings.SplitSeq(cfg.URL, ",") {
		if server = strings.TrimSpace(server); server == "" {
			continue
		}
		if !strings.Contains(server, "://") {
			server = "nats://" + server
		}
		u, err := url.Parse(server)
		// An "@" after the host means that the host is really a piece of a password.
		if err != nil || u.Hostname() == "" || strings.Contains(u.Path+u.RawQuery+u.Fragment, "@") {
			return nil, "", fmt.Errorf("address %d of nats.url is not like nats://host:4222; "+
				"percent-encode a password in it, or move it to nats.passwordFile", len(servers)+1)
		}
		servers = append(servers, server)
		shown = append(shown, u.Scheme+"://"+u.Host)
	}
	if len(servers) == 0 {
		return nil, "", errors.New("nats.url holds no address; write one like nats://host:4222")
	}
	return servers, strings.Join(shown, ","), nil
}

package natsconn

import (
	"errors"
	"fmt"
	"net"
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
	urls, err := config.ParseNATSURLs(strings.Trim(cfg.URL, ", "))
	if err != nil {
		return nil, "", err
	}
	var shown []string
	for _, u := range urls {
		servers = append(servers, u.String())
		shown = append(shown, u.Scheme+"://"+u.Host)
	}
	if len(servers) == 0 {
		return nil, "", errors.New("nats.url holds no address; write one like nats://host:4222")
	}
	return servers, strings.Join(shown, ","), nil
}

package post

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net/http"
	"sync"
	"time"
)

// clients keeps an HTTP client that trusts what caFile holds now.
type clients struct {
	// authorities gives PEM, or "" to trust what the system does.
	authorities func() string

	mu sync.Mutex
	// client is nil until it is asked for, and then trusts the PEM in trusted.
	client  *http.Client
	trusted string
}

func (c *clients) current() (*http.Client, error) {
	pem := c.authorities()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.client != nil && pem == c.trusted {
		return c.client, nil
	}
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.MaxIdleConnsPerHost, transport.DisableCompression = Connections, true
	// All requests share one HTTP/2 connection. If that went silent, every try would time out on it.
	transport.HTTP2 = &http.HTTP2Config{SendPingTimeout: 15 * time.Second}
	if pem != "" {
		pool := x509.NewCertPool()
		if !pool.AppendCertsFromPEM([]byte(pem)) {
			return nil, errors.New("webhook.caFile holds no certificate; save the issuer's in it, as PEM")
		}
		transport.TLSClientConfig = &tls.Config{RootCAs: pool, MinVersion: tls.VersionTLS12}
	}
	if c.client != nil {
		c.client.CloseIdleConnections()
	}
	c.trusted = pem
	c.client = &http.Client{Transport: transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	return c.client, nil
}

func (c *clients) close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.client != nil {
		c.client.CloseIdleConnections()
	}
}

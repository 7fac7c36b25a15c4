// Package certfile serves a TLS certificate from files that may be replaced, as cert-manager does.
package certfile

import (
	"cmp"
	"crypto/tls"
	"sync"
	"time"

	"github.com/kubewake/kubewake/internal/config"
)

// rereadAfter is how long a certificate is used before its files are read again.
const rereadAfter = 5 * time.Second

// Load returns a function that gives the current certificate. While the files cannot be read, their last content holds.
func Load(certFile, keyFile string) (func() *tls.Certificate, error) {
	var mu sync.Mutex
	current, err := read(certFile, keyFile)
	readAt := time.Now()
	return func() *tls.Certificate {
		mu.Lock()
		defer mu.Unlock()
		if time.Since(readAt) >= rereadAfter {
			next, _ := read(certFile, keyFile)
			current, readAt = cmp.Or(next, current), time.Now()
		}
		return current
	}, err
}

func read(certFile, keyFile string) (*tls.Certificate, error) {
	certificate, errCert := config.ReadFile(certFile)
	key, errKey := config.ReadFile(keyFile)
	pair, err := tls.X509KeyPair(certificate, key)
	if err := cmp.Or(errCert, errKey, err); err != nil {
		return nil, err
	}
	return &pair, nil
}

// Config returns a server's settings.
func Config(current func() *tls.Certificate) *tls.Config {
	return &tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return current(), nil }}
}

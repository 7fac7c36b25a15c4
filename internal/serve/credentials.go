package serve

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/kubewake/kubewake/internal/daemon/certfile"
	"github.com/kubewake/kubewake/internal/daemon/natsconn"
)

// Credentials are the server's certificate and the token that it asks for. They are safe for concurrent use.
type Credentials struct {
	token   func() string
	current func() *tls.Certificate
}

// NewCredentials reads the files that are named, and makes a fresh certificate or token in place of
// those that are not. The files may be replaced later. While one cannot be read, its last content holds.
// If callers bring their own tokens, there is no fresh one.
func NewCredentials(certFile, keyFile, tokenFile string, ownTokens bool) (*Credentials, error) {
	secret, err := natsconn.Secret("--token-file", rand.Text()+rand.Text(), tokenFile)
	if err != nil {
		return nil, err
	}
	c := &Credentials{token: func() string { return strings.TrimSpace(secret()) }}
	if token := c.token(); token == "" || strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return nil, fmt.Errorf("--token-file: %s must hold one token of printable ASCII, and nothing else", tokenFile)
	}
	if ownTokens && tokenFile == "" {
		c.token = func() string { return "" }
	}
	if certFile == "" {
		fresh, err := freshCertificate()
		c.current = func() *tls.Certificate { return fresh }
		return c, err
	}
	if c.current, err = certfile.Load(certFile, keyFile); err != nil {
		return nil, fmt.Errorf("reading --tls-cert and --tls-key, which must be PEM: %w", err)
	}
	return c, nil
}

// freshCertificate is for loopback. client-go's maker of such certificates uses RSA, which would double a short command's time.
func freshCertificate() (*tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "kubewake"}, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().AddDate(1, 0, 0),
		KeyUsage: x509.KeyUsageDigitalSignature | x509.KeyUsageCertSign, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		IsCA: true, BasicConstraintsValid: true, DNSNames: []string{"localhost"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1), net.IPv6loopback},
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, &key.PublicKey, key)
	if err != nil {
		return nil, err
	}
	leaf, err := x509.ParseCertificate(der)
	return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: leaf}, err
}

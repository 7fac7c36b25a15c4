package security

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nkeys"

	"github.com/kubewake/kubewake/internal/testenv"
)

// issued is a fresh credential, whose files have been written.
type issued struct {
	// server is a config that accepts it and no earlier one.
	server string
	// client logs a test in with it.
	client []nats.Option
	// secret must never be logged.
	secret string
}

// method is one way to log in. Its keys name files in the bridge's working directory, which issue writes.
type method struct {
	keys  string
	issue func(t *testing.T, dir string) issued
}

func methods() map[string]method {
	return map[string]method{
		"password": {"{user: bridge, passwordFile: password}", func(t *testing.T, dir string) issued {
			password := rand.Text()
			write(t, dir, "password", password+"\n")
			return issued{fmt.Sprintf("authorization {user: bridge, password: %q}", password), []nats.Option{nats.UserInfo("bridge", password)}, password}
		}},
		"token": {"{tokenFile: token}", func(t *testing.T, dir string) issued {
			token := rand.Text()
			write(t, dir, "token", token+"\r\n")
			return issued{fmt.Sprintf("authorization {token: %q}", token), []nats.Option{nats.Token(token)}, token}
		}},
		"nkey": {"{nkeyFile: seed}", func(t *testing.T, dir string) issued {
			user := newKey(t, nkeys.CreateUser)
			write(t, dir, "seed", user.seed+"\n")
			return issued{fmt.Sprintf("authorization {users: [{nkey: %q}]}", user.public), []nats.Option{nats.Nkey(user.public, user.Sign)}, user.seed}
		}},
		"creds":      {"{credsFile: creds}", credsIssuer()},
		"TLS":        {"{tls: {caFile: ca}}", func(t *testing.T, dir string) issued { return issueTLS(t, dir, false) }},
		"mutual TLS": {"{tls: {caFile: ca, certFile: cert, keyFile: key}}", func(t *testing.T, dir string) issued { return issueTLS(t, dir, true) }},
	}
}

func write(t *testing.T, dir, name, content string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	testenv.Must(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

type key struct {
	nkeys.KeyPair
	public, seed string
}

func newKey(t *testing.T, create func() (nkeys.KeyPair, error)) key {
	t.Helper()
	pair, err := create()
	testenv.Must(t, err)
	public, err := pair.PublicKey()
	testenv.Must(t, err)
	seed, err := pair.Seed()
	testenv.Must(t, err)
	return key{pair, public, string(seed)}
}

// credsIssuer keeps its account, and so its stream, and revokes the user before.
func credsIssuer() func(*testing.T, string) issued {
	var operator, system, account, user key
	return func(t *testing.T, dir string) issued {
		sign := func(claims jwt.Claims, by key) string {
			token, err := claims.Encode(by.KeyPair)
			testenv.Must(t, err)
			return token
		}
		if operator.KeyPair == nil {
			operator, system, account = newKey(t, nkeys.CreateOperator), newKey(t, nkeys.CreateAccount), newKey(t, nkeys.CreateAccount)
		}
		claims := jwt.NewAccountClaims(account.public)
		claims.Limits.JetStreamLimits = jwt.JetStreamLimits{MemoryStorage: -1, DiskStorage: -1, Streams: -1, Consumer: -1}
		if user.KeyPair != nil {
			claims.Revoke(user.public)
		}
		user = newKey(t, nkeys.CreateUser)
		token := sign(jwt.NewUserClaims(user.public), account)
		creds, err := jwt.FormatUserConfig(token, []byte(user.seed))
		testenv.Must(t, err)
		write(t, dir, "creds", string(creds))
		server := fmt.Sprintf("operator: %q\nsystem_account: %q\nresolver: MEMORY\nresolver_preload: {%q: %q, %q: %q}",
			sign(jwt.NewOperatorClaims(operator.public), operator), system.public,
			system.public, sign(jwt.NewAccountClaims(system.public), operator), account.public, sign(claims, operator))
		return issued{server, []nats.Option{nats.UserJWTAndSeed(token, user.seed)}, user.seed}
	}
}

// issueTLS makes a certificate that signs itself, and serves as authority, server and client.
func issueTLS(t *testing.T, dir string, mutual bool) issued {
	t.Helper()
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	testenv.Must(t, err)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: rand.Text()}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
	}
	certDER, err := x509.CreateCertificate(rand.Reader, template, template, private.Public(), private)
	testenv.Must(t, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(private)
	testenv.Must(t, err)
	certPEM := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER}))
	keyPEM := string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}))
	ca, cert, key := write(t, dir, "ca", certPEM), write(t, dir, "cert", certPEM), write(t, dir, "key", keyPEM)
	return issued{
		server: fmt.Sprintf("tls {cert_file: %q, key_file: %q, ca_file: %q, verify: %t, timeout: 30}", cert, key, ca, mutual),
		client: []nats.Option{nats.RootCAs(ca), nats.ClientCert(cert, key)},
		secret: keyPEM[30:90],
	}
}

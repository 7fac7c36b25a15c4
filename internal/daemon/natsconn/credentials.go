package natsconn

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nkeys"

	"github.com/kubewake/kubewake/internal/config"
)

// fileError is a credential or TLS file that cannot be used. It never quotes the content.
type fileError struct {
	key   string
	cause error
}

func (e *fileError) Error() string { return e.key + ": " + e.cause.Error() }
func (e *fileError) Unwrap() error { return e.cause }

func readFile(key, path string) ([]byte, error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, &fileError{key, err}
	}
	return content, nil
}

// Secret returns a function that gives a password or token: the file's current content, or value
// if there is no file. While the file is missing or empty, as during a rotation, it gives the last
// content. key is the file's config key, for errors.
func Secret(key, value, path string) (func() string, error) {
	if path == "" {
		return func() string { return value }, nil
	}
	var last atomic.Pointer[string]
	read := func() error {
		content, err := config.ReadFile(path)
		if err != nil {
			return &fileError{key, err}
		}
		secret := strings.TrimRight(string(content), "\r\n")
		if secret == "" {
			return &fileError{key, fmt.Errorf("%s is empty", path)}
		}
		last.Store(&secret)
		return nil
	}
	if err := read(); err != nil {
		return nil, err
	}
	return func() string {
		_ = read()
		return *last.Load()
	}, nil
}

// useCredentials checks every file now, and has nats.go read it again for each connection.
func (d *dialer) useCredentials() error {
	for _, use := range []func() error{d.usePassword, d.useToken, d.useCreds, d.useNKey, d.useCA, d.useCertificate} {
		if err := use(); err != nil {
			return err
		}
	}
	return nil
}

func (d *dialer) usePassword() error {
	if d.cfg.User == "" {
		return nil
	}
	password, err := Secret("nats.passwordFile", d.cfg.Password, d.cfg.PasswordFile)
	d.opts.UserInfo = func() (string, string) { return d.cfg.User, password() }
	return err
}

func (d *dialer) useToken() (err error) {
	if d.cfg.Token != "" || d.cfg.TokenFile != "" {
		d.opts.TokenHandler, err = Secret("nats.tokenFile", d.cfg.Token, d.cfg.TokenFile)
	} else if path, err := OwnerTokenFile(d.opts.Servers[0]); err == nil && len(d.opts.Servers) == 1 && d.cfg.User == "" {
		d.opts.TokenHandler, _ = Secret("", "", path) // With no such file, there is no token.
	}
	return err
}

// OwnerTokenFile returns where this user's embedded server at a URL keeps its token, on a system that needs one.
func OwnerTokenFile(server string) (string, error) {
	dir, err := os.UserConfigDir()
	return filepath.Join(dir, "kubewake", "tokens", url.QueryEscape(strings.TrimPrefix(server, "nats://"))), err
}

func (d *dialer) useCreds() error {
	const key = "nats.credsFile"
	path := d.cfg.CredsFile
	if path == "" {
		return nil
	}
	// The JWT and the key come from one read, so a rotation cannot mix two files.
	var pair nkeys.KeyPair
	d.opts.UserJWT = func() (string, error) {
		content, err := readFile(key, path)
		if err != nil {
			return "", err
		}
		// Given a file with no JWT, the parser returns all of it, which would send the seed to the server.
		jwt, err := nkeys.ParseDecoratedJWT(content)
		if err != nil || !strings.HasPrefix(jwt, "eyJ") || strings.ContainsAny(jwt, " \n") {
			return "", &fileError{key, fmt.Errorf("%s holds no user JWT; a file with only a seed goes in nats.nkeyFile", path)}
		}
		pair, err = parseSeed(key, path, content)
		return jwt, err
	}
	d.opts.SignatureCB = func(nonce []byte) ([]byte, error) { return pair.Sign(nonce) }
	_, err := d.opts.UserJWT()
	return err
}

func parseSeed(key, path string, content []byte) (nkeys.KeyPair, error) {
	pair, err := nkeys.ParseDecoratedUserNKey(content)
	if err != nil {
		return nil, &fileError{key, fmt.Errorf("%s holds no user NKey seed, which starts with SU", path)}
	}
	return pair, nil
}

// nkey follows a seed file. nats.go has no callback for the public key, so reread stores it in the
// connection's options, from the one hook that runs before each try with the connection's lock held.
type nkey struct {
	path string
	pair nkeys.KeyPair
	conn atomic.Pointer[nats.Conn]
}

func (k *nkey) reread(opts *nats.Options) error {
	const key = "nats.nkeyFile"
	content, err := readFile(key, k.path)
	if err != nil {
		return err
	}
	pair, err := parseSeed(key, k.path, content)
	if err != nil {
		return err
	}
	public, err := pair.PublicKey()
	if err != nil {
		return &fileError{key, err}
	}
	k.pair, opts.Nkey = pair, public
	return nil
}

func (d *dialer) useNKey() error {
	if d.cfg.NKeyFile == "" {
		return nil
	}
	k := &nkey{path: d.cfg.NKeyFile}
	d.nkey = k
	d.opts.SignatureCB = func(nonce []byte) ([]byte, error) { return k.pair.Sign(nonce) }
	d.opts.ReconnectToServerCB = func([]nats.Server, nats.ServerInfo) (*nats.Server, time.Duration) {
		if nc := k.conn.Load(); nc != nil {
			_ = k.reread(&nc.Opts) // A file that is half-written leaves the last key in use.
		}
		return nil, 0
	}
	return k.reread(&d.opts)
}

func (d *dialer) useCA() error {
	const key = "nats.tls.caFile"
	path := d.cfg.TLS.CAFile
	if path == "" {
		return nil
	}
	d.opts.RootCAsCB = func() (*x509.CertPool, error) {
		content, err := readFile(key, path)
		if err != nil {
			return nil, err
		}
		pool := x509.NewCertPool()
		if !pool.AppendCertsFromPEM(content) {
			return nil, &fileError{key, fmt.Errorf("%s holds no PEM certificate", path)}
		}
		return pool, nil
	}
	_, err := d.opts.RootCAsCB()
	return err
}

func (d *dialer) useCertificate() error {
	files := d.cfg.TLS
	if files.CertFile == "" && files.KeyFile == "" {
		return nil
	}
	d.opts.TLSCertCB = func() (tls.Certificate, error) {
		cert, err := tls.LoadX509KeyPair(files.CertFile, files.KeyFile)
		if err != nil {
			return cert, &fileError{"nats.tls.certFile and nats.tls.keyFile", err}
		}
		return cert, nil
	}
	_, err := d.opts.TLSCertCB()
	return err
}

package natsconn

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"strings"

	"github.com/nats-io/nats.go"

	"github.com/kubewake/kubewake/internal/config"
)

// diagnose names the cause of a failure to connect, and its fix. Unlike the error, which may
// hold a local port, its text is the same for every retry.
func diagnose(cfg config.NATS, err error) string {
	var (
		file      *fileError
		hostname  x509.HostnameError
		untrusted *tls.CertificateVerificationError
	)
	// An error that the server sends during the handshake has no type.
	says := func(text string) bool { return strings.Contains(strings.ToLower(err.Error()), text) }
	switch {
	case errors.As(err, &file):
		return "a file cannot be used; check " + file.key
	case errors.As(err, &hostname):
		return "the server's certificate is for another name; use one of its names in nats.url"
	case errors.As(err, &untrusted):
		return "the server's certificate is not trusted; check its dates, and that nats.tls.caFile holds its issuer"
	case errors.Is(err, nats.ErrSecureConnWanted):
		return "the server offers no TLS; turn it on there, or remove nats.tls and tls:// here"
	case cfg.TLS.HandshakeFirst && errors.As(err, new(tls.RecordHeaderError)):
		return "the server spoke before the TLS handshake; set handshake_first there, or remove nats.tls.handshakeFirst here"
	case !cfg.TLS.HandshakeFirst && cfg.URL != "" && waitedForGreeting(err):
		return "the server takes the connection but says nothing; check nats.url, and if the server has handshake_first, set nats.tls.handshakeFirst"
	case says("i/o timeout"):
		return unreachable(cfg)
	case errors.Is(err, nats.ErrTLS), says("remote error: tls"):
		return "the server ended the TLS handshake; if it wants a client certificate, check nats.tls.certFile and nats.tls.keyFile"
	case says(nats.AUTHORIZATION_ERR), says("authentication expired"), says("authentication revoked"),
		errors.Is(err, nats.ErrNkeysNotSupported):
		return "the server refused the login; " + credentialAdvice(cfg)
	case says("maximum") && says("connections"):
		return "the server or the account has too many connections; raise its limit"
	}
	return unreachable(cfg)
}

// waitedForGreeting reports whether a connection was made, and then stayed silent.
func waitedForGreeting(err error) bool {
	op, ok := errors.AsType[*net.OpError](err)
	return ok && op.Op == "read" && op.Timeout()
}

func unreachable(cfg config.NATS) string {
	if cfg.URL == "" {
		return "no server answers; start `kubewake run`, which has the embedded server, or set nats.url"
	}
	return "no server answers; check nats.url"
}

func credentialAdvice(cfg config.NATS) string {
	switch {
	case strings.Contains(cfg.URL, "@"):
		return "check the credentials in nats.url"
	case cfg.CredsFile != "":
		return "check that nats.credsFile is for this server, and neither expired nor revoked"
	case cfg.NKeyFile != "":
		return "check nats.nkeyFile"
	case cfg.TokenFile != "":
		return "check nats.tokenFile"
	case cfg.Token != "":
		return "check nats.token"
	case cfg.PasswordFile != "":
		return "check nats.user and nats.passwordFile"
	case cfg.User != "":
		return "check nats.user and nats.password"
	case cfg.URL == "":
		return "an embedded server admits only the user who runs it, or the login in its config: be that user, or set that login"
	}
	return "set nats.credsFile, nats.nkeyFile, nats.token, or nats.user and nats.password"
}

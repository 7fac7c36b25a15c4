package natsconn

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"regexp"
	"strconv"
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
	}
	return "set nats.credsFile, nats.nkeyFile, nats.token, or nats.user and nats.password"
}

// Denial is a publish or a subscription that the NATS user's permissions forbid.
type Denial struct { //nolint:errname // It is also a plain value, which Denied returns.
	// Action is "publish" or "subscribe".
	Action  string
	Subject string
}

func (d Denial) Error() string {
	return fmt.Sprintf("the NATS user may not %s to %q; allow it in the user's permissions", d.Action, d.Subject)
}

// Denied returns the denial that an error from the server reports, if it reports one.
func Denied(err error) (Denial, bool) {
	if !errors.Is(err, nats.ErrPermissionViolation) {
		return Denial{}, false
	}
	match := regexp.MustCompile(`(?i)for (publish|subscription)[a-z ]* ("(?:[^"\\]|\\.)*")`).FindStringSubmatch(err.Error())
	if match == nil {
		return Denial{}, false
	}
	subject, err := strconv.Unquote(match[2])
	if err != nil {
		return Denial{}, false
	}
	if strings.EqualFold(match[1], "publish") {
		return Denial{"publish", subject}, true
	}
	return Denial{"subscribe", subject}, true
}

// Explain replaces a time-out with the connection's last [Denial], if it has one: the server
// reports a denied subject apart from the request, which just gets no answer.
func Explain(nc *nats.Conn, err error) error {
	if errors.Is(err, context.DeadlineExceeded) || errors.Is(err, nats.ErrTimeout) {
		if denial, ok := Denied(nc.LastError()); ok {
			return denial
		}
	}
	return err
}

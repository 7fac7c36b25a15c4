package config

import (
	"cmp"
	"errors"
	"net"
	"net/url"
	"strconv"

	"github.com/nats-io/nats.go"
	"github.com/synadia-io/orbit.go/natscontext"
)

// contextFlag names a context of the nats CLI. It has no config key, since contexts are personal and the file is shared.
const contextFlag = "nats-context"

// contextKeys returns a value for every key that says where NATS is and how to log in, from a context of the nats CLI.
// Those that the context lacks are empty, so that the file's login is never sent to the context's server.
func contextKeys(name string) (map[string]string, error) {
	// The library gives a context's settings only with a connection. This one never dials, and is closed at once.
	conn, s, err := natscontext.Connect(name, nats.RetryOnFailedConnect(true), nats.SkipHostLookup(), nats.SetCustomDialer(noDialer{}))
	if _, quotesURL := errors.AsType[*url.Error](err); quotesURL {
		return nil, errors.New("its url is not like nats://host:4222")
	} else if err != nil {
		return nil, err
	}
	conn.Close()
	if s.SocksProxy != "" || s.JSAPIPrefix != "" || s.NSCLookup != "" || s.UserJwt != "" {
		return nil, errors.New("kubewake cannot use socks_proxy, jetstream_api_prefix, nsc or user_jwt")
	}
	// The nats CLI takes the first of these ways to log in.
	switch {
	case s.User != "":
		s.Creds, s.NKey = "", ""
	case s.Creds != "":
		s.NKey = ""
	}
	return map[string]string{
		"nats.url": cmp.Or(s.URL, nats.DefaultURL), "nats.domain": s.JSDomain, "nats.inboxPrefix": s.InboxPrefix,
		"nats.user": s.User, "nats.password": s.Password, "nats.passwordFile": "", "nats.token": s.Token, "nats.tokenFile": "",
		"nats.credsFile": s.Creds, "nats.nkeyFile": s.NKey,
		"nats.tls.caFile": s.CA, "nats.tls.certFile": s.Cert, "nats.tls.keyFile": s.Key, "nats.tls.handshakeFirst": strconv.FormatBool(s.TLSFirst),
	}, nil
}

type noDialer struct{}

func (noDialer) Dial(string, string) (net.Conn, error) { return nil, errors.ErrUnsupported }

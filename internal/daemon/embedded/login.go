package embedded

import (
	"crypto/subtle"
	"errors"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/kubewake/kubewake/internal/config"
	"github.com/kubewake/kubewake/internal/daemon/natsconn"
)

// login reports whether a client may connect.
type login func(server.ClientAuthentication) bool

// Check implements [server.Authentication].
func (l login) Check(c server.ClientAuthentication) bool { return l(c) }

// newLogin checks clients against the current content of the password or token file, and is nil if the config has no credentials.
// The server's own check would keep the first content, and lock the bridge out after a rotation.
func newLogin(cfg config.NATS) (server.Authentication, error) {
	hasPassword := cfg.Password != "" || cfg.PasswordFile != ""
	switch {
	case cfg.User != "" && hasPassword:
		password, err := natsconn.Secret("nats.passwordFile", cfg.Password, cfg.PasswordFile)
		return login(func(c server.ClientAuthentication) bool {
			return same(c.GetOpts().Password, password()) && c.GetOpts().Username == cfg.User
		}), err
	case cfg.User != "" || hasPassword:
		return nil, errors.New("the embedded NATS server needs both nats.user and nats.password, or neither")
	case cfg.Token != "" || cfg.TokenFile != "":
		token, err := natsconn.Secret("nats.tokenFile", cfg.Token, cfg.TokenFile)
		return login(func(c server.ClientAuthentication) bool { return same(c.GetOpts().Token, token()) }), err
	}
	return nil, nil
}

func same(given, want string) bool {
	return subtle.ConstantTimeCompare([]byte(given), []byte(want)) == 1
}

package embedded

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/kubewake/kubewake/internal/config"
	"github.com/kubewake/kubewake/internal/testenv"
)

var quiet = slog.New(slog.DiscardHandler)

func at(listen, dir string) config.NATS {
	return config.NATS{Embedded: config.Embedded{Listen: listen, Dir: dir}}
}

func start(t *testing.T, cfg config.NATS) *Server {
	t.Helper()
	s, err := Start(cfg, quiet)
	testenv.Must(t, err)
	t.Cleanup(s.Stop)
	return s
}

func TestMessagesOutliveTheServer(t *testing.T) {
	cfg := at("127.0.0.1:0", filepath.Join(t.TempDir(), "new"))
	first := start(t, cfg)
	js := testenv.JetStream(t, testenv.Connect(t, first.URL()))
	_, err := js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "s"})
	testenv.Must(t, err)
	_, err = js.Publish(t.Context(), "s", []byte("kept"))
	testenv.Must(t, err)
	js.Conn().Close()
	first.Stop()

	messages := testenv.ReadStream(t, testenv.Connect(t, start(t, cfg).URL()), "s").Messages(t)
	if len(messages) != 1 || string(messages[0].Body) != "kept" {
		t.Errorf("after a restart the stream has %d messages", len(messages))
	}
}

// Only the options are made, so nothing is bound.
func TestOnlyLoopbackGoesWithoutCredentials(t *testing.T) {
	for listen, loopback := range map[string]bool{
		"127.0.0.1:1": true, "127.1.2.3:1": true, "[::1]:1": true, "localhost:1": true,
		":1": false, "0.0.0.0:1": false, "[::]:1": false, "192.0.2.1:1": false, "localhost.example.com:1": false,
	} {
		cfg := at(listen, "")
		opts, err := options(cfg)
		if loopback != (err == nil) || !loopback && !strings.Contains(err.Error(), "set nats.user and nats.password") {
			t.Errorf("%s with no credentials: %v", listen, err)
		}
		if err == nil && !opts.NoSigs {
			t.Error("the server would take the process's signals")
		}
		cfg.User = "me"
		if _, err := options(cfg); err == nil {
			t.Errorf("%s: a user with no password was accepted", listen)
		}
		cfg.Password = "word"
		if _, err := options(cfg); err != nil {
			t.Errorf("%s with a password: %v", listen, err)
		}
	}
}

func TestLogins(t *testing.T) {
	admits := func(s *Server, login nats.Option) bool {
		conn, err := nats.Connect(s.URL(), login, nats.Timeout(testenv.Patience))
		if err == nil {
			conn.Close()
		}
		return err == nil
	}
	cfg := at("127.0.0.1:0", t.TempDir())
	cfg.User, cfg.PasswordFile = "me", testenv.WriteFile(t, "password", "old\n")
	byPassword := start(t, cfg)
	cfg.Embedded.Dir, cfg.User, cfg.PasswordFile, cfg.Token = t.TempDir(), "", "", "token"
	byToken := start(t, cfg)
	got := fmt.Sprint(admits(byPassword, nats.UserInfo("me", "old")), admits(byPassword, nats.UserInfo("you", "old")), admits(byPassword, nil),
		admits(byToken, nats.Token("token")), admits(byToken, nats.Token("other")), admits(byToken, nil))
	if want := "true false false true false false"; got != want {
		t.Errorf("admitted: %s, want %s", got, want)
	}

	cfg = at("127.0.0.1:0", t.TempDir())
	cfg.TokenFile = testenv.WriteFile(t, "token", "old")
	rotated := start(t, cfg)
	testenv.Must(t, os.WriteFile(cfg.TokenFile, []byte("new"), 0o600))
	if admits(rotated, nats.Token("old")) || !admits(rotated, nats.Token("new")) {
		t.Error("the rotated token is not the one in force")
	}
}

func TestWhatStopsAStartIsNamed(t *testing.T) {
	taken := at(testenv.FreeAddr(t), t.TempDir())
	start(t, taken)
	blocked := t.TempDir()
	testenv.Must(t, os.WriteFile(filepath.Join(blocked, "jetstream"), nil, 0o600))
	withTLS := at("127.0.0.1:0", t.TempDir())
	withTLS.TLS.CAFile = "ca"
	for want, cfg := range map[string]config.NATS{
		"change nats.embedded.listen":           at(taken.Embedded.Listen, t.TempDir()),
		"in use by another kubewake":            at("127.0.0.1:0", taken.Embedded.Dir),
		"nats.embedded.dir must be a directory": at("127.0.0.1:0", testenv.WriteFile(t, "file", "")),
		"did not start":                         at("127.0.0.1:0", blocked),
		"write it like 127.0.0.1:4222":          at("4222", t.TempDir()),
		"need a server of your own in nats.url": withTLS,
	} {
		if _, err := Start(cfg, quiet); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

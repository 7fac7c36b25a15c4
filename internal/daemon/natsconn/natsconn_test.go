package natsconn

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nkeys"

	"github.com/kubewake/kubewake/internal/config"
	jslog "github.com/kubewake/kubewake/internal/log/jetstream"
	"github.com/kubewake/kubewake/internal/testenv"
)

func TestBadSettingsAreNamedButNotQuoted(t *testing.T) {
	t.Parallel()
	const secret = "s3cret"
	user, err := nkeys.CreateUser()
	testenv.Must(t, err)
	seed, err := user.Seed()
	testenv.Must(t, err)
	junk, url := testenv.WriteFile(t, "junk", secret), "nats://"+testenv.FreeAddr(t)
	for _, c := range []struct {
		cfg  config.NATS
		want string
	}{
		{config.NATS{URL: "nats://u:" + secret + "%zz@127.0.0.1"}, "address 1 of nats.url"},
		{config.NATS{URL: "nats://u:" + secret + ",x@127.0.0.1"}, "address 1 of nats.url"},
		{config.NATS{URL: url + ", nats://" + secret + "/x@127.0.0.1"}, "address 2 of nats.url"},
		{config.NATS{URL: " , "}, "no address"},
		{config.NATS{URL: strings.Replace(url, "//", "//u:"+secret+"@", 1)}, "at " + url + ": no server answers"},
		{config.NATS{URL: url, User: "u", PasswordFile: junk + ".absent"}, "nats.passwordFile"},
		{config.NATS{URL: url, TokenFile: testenv.WriteFile(t, "empty", "\n")}, "is empty"},
		{config.NATS{URL: url, NKeyFile: junk}, "no user NKey seed"},
		{config.NATS{URL: url, CredsFile: testenv.WriteFile(t, "seed", string(seed))}, "goes in nats.nkeyFile"},
		{config.NATS{URL: url, TLS: config.TLS{CAFile: junk}}, "nats.tls.caFile"},
		{config.NATS{URL: url, TLS: config.TLS{CertFile: junk, KeyFile: junk}}, "nats.tls.certFile"},
		{config.NATS{URL: url, InboxPrefix: "a.>"}, "nats.inboxPrefix"},
		{config.NATS{Embedded: config.Embedded{Listen: testenv.FreeAddr(t)}}, "start `kubewake run`"},
	} {
		_, err := Command(t.Context(), c.cfg)
		if text := fmt.Sprint(err); !strings.Contains(text, c.want) || strings.Contains(text, secret) || strings.Contains(text, string(seed)) {
			t.Errorf("got %q, want %q and no secret", text, c.want)
		}
	}
}

func TestSecretOutlastsARotation(t *testing.T) {
	t.Parallel()
	path := testenv.WriteFile(t, "password", "one word\r\n")
	secret, err := Secret("key", "", path)
	testenv.Must(t, err)
	testenv.Must(t, os.Remove(path))
	during := secret()
	testenv.Must(t, os.WriteFile(path, []byte("two"), 0o600))
	if after := secret(); during != "one word" || after != "two" {
		t.Errorf("got %q, then %q", during, after)
	}
}

func TestServiceLeavesABlackHoleAndBuffersNothing(t *testing.T) {
	t.Parallel()
	proxy := testenv.StartTCPProxy(t, testenv.StartNATS(t).Addr)
	file, err := os.Create(t.TempDir() + "/log")
	testenv.Must(t, err)
	defer file.Close()
	waitLog := func(want ...string) {
		t.Helper()
		testenv.Eventually(t, "the log", func() error {
			content, _ := os.ReadFile(file.Name())
			lines := strings.Split(strings.TrimSpace(string(content)), "\n")
			// The first try to reconnect may still meet the black hole.
			if i := slices.IndexFunc(lines, func(line string) bool { return strings.Contains(line, "says nothing") }); i == 3 {
				lines = slices.Delete(lines, i, i+1)
			}
			for i := range want {
				if len(lines) != len(want) || !strings.Contains(lines[i], want[i]) {
					return fmt.Errorf("got %q, want %q", lines, want)
				}
			}
			return nil
		})
	}
	proxy.Refuse()
	nc, err := Service(config.NATS{URL: proxy.Addr}, slog.New(slog.NewTextHandler(file, nil)))
	testenv.Must(t, err)
	defer nc.Close()
	waitLog("no server answers")
	proxy.Heal()
	waitLog("no server answers", "connected to NATS")
	proxy.BlackHole()
	waitLog("no server answers", "connected to NATS", "stale connection")
	if err := nc.Publish("a", nil); !errors.Is(err, nats.ErrReconnectBufExceeded) {
		t.Errorf("a publish with no connection gave %v", err)
	}
	proxy.Heal()
	waitLog("no server answers", "connected to NATS", "stale connection", "connected to NATS")
}

func TestExplainNamesTheDeniedSubject(t *testing.T) {
	t.Parallel()
	broker := testenv.StartNATSWith(t, testenv.NATSOptions{Config: `authorization {users: [{user: u, password: p, permissions: {publish: other}}]}`})
	nc, err := Command(t.Context(), config.NATS{URL: broker.URL(), User: "u", Password: "p"})
	testenv.Must(t, err)
	defer nc.Close()
	if err := jslog.Explain(nc, "a.b", context.DeadlineExceeded); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("with no denial: %v", err)
	}
	_, err = nc.Request("a.b", nil, time.Millisecond)
	testenv.Must(t, nc.FlushTimeout(time.Minute))
	if got, want := jslog.Explain(nc, "a.b", err), (jslog.Denial{Action: "publish", Subject: "a.b"}); !errors.Is(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestDenialsOfOneKindAreLoggedOnce(t *testing.T) {
	t.Parallel()
	var log strings.Builder
	r := newReporter(config.NATS{}, "", slog.New(slog.NewTextHandler(&log, nil)))
	for _, subject := range []string{
		"k8s.c.pods.a.x", "k8s.c.nodes._.y", "$JS.API.CONSUMER.MSG.NEXT.S.one", "$JS.API.CONSUMER.MSG.NEXT.S.two",
		"$JS.hub.API.CONSUMER.DELETE.S.one", "$JS.hub.API.CONSUMER.DELETE.S.two", "$JS.API.STREAM.INFO.S",
		"$JS.API.INFO", // which is optional
	} {
		r.async(nil, nil, fmt.Errorf("%w: Permissions Violation for Publish to %q", nats.ErrPermissionViolation, subject))
	}
	if got := strings.Count(log.String(), "\n"); got != 4 {
		t.Errorf("got %d lines, want 4:\n%s", got, &log)
	}
}

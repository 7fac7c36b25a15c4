package security

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/kubewake/kubewake/consumer"
	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/testenv"
)

// documentedUsers returns the bridge, the reader and the tenant as docs/security.md gives them.
func documentedUsers(t *testing.T) []string {
	t.Helper()
	page, err := os.ReadFile("../../docs/security.md")
	testenv.Must(t, err)
	users := regexp.MustCompile(`(?ms)^\{\n  user: .*?^\}`).FindAllString(string(page), -1)
	if len(users) != 3 {
		t.Fatalf("docs/security.md has %d users, want 3", len(users))
	}
	return users
}

// startWithUsers starts a server with these users and admin, who may do anything. Each one's password is "<user>-s3cret".
func startWithUsers(t *testing.T, extra string, users ...string) *testenv.NATS {
	t.Helper()
	return testenv.StartNATSWith(t, testenv.NATSOptions{Config: extra + "\n" + withUsers(users...)})
}

func withUsers(users ...string) string {
	filled := regexp.MustCompile(`user: (\w+), password: \S+`).ReplaceAllString(strings.Join(users, ", "), "user: $1, password: ${1}-s3cret")
	return "authorization {timeout: 30, users: [{user: admin, password: admin-s3cret}, " + filled + "]}"
}

func connectAs(t *testing.T, broker *testenv.NATS, user string) *nats.Conn {
	t.Helper()
	return broker.Connect(t, nats.UserInfo(user, user+"-s3cret"), nats.CustomInboxPrefix("_INBOX_"+user),
		nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}))
}

func optionsAs(t *testing.T, broker *testenv.NATS, user, config string, args ...string) testenv.BridgeOptions {
	t.Helper()
	return testenv.BridgeOptions{Kubeconfig: kube.Kubeconfig(t), NATS: broker.URL(), Config: config, Args: args, Env: []string{
		"KUBEWAKE_NATS_USER=" + user, "KUBEWAKE_NATS_PASSWORD=" + user + "-s3cret", "KUBEWAKE_NATS_INBOXPREFIX=_INBOX_" + user,
	}}
}

func TestDocumentedUsers(t *testing.T) {
	t.Parallel()
	kube.CreateNamespace(t, "shop", nil)
	kube.CreateNamespace(t, "billing", nil)
	kube.PutConfigMap(t, "billing", "invoices", nil)
	// The small payload sends this object in parts.
	kube.PutConfigMap(t, "shop", "large", map[string]string{"text": strings.Repeat("x", 200<<10)})
	broker := startWithUsers(t, "max_payload: 64KB, jetstream {domain: home}", documentedUsers(t)...)
	stream := testenv.ReadStream(t, connectAs(t, broker, "admin"), streamName)
	config := configMapsIn("shop", "billing")

	// The bridge creates the stream, and then takes it over and changes it, through its domain.
	first := testenv.StartBridge(t, optionsAs(t, broker, "bridge", config))
	flows(t, stream, "shop", "first")
	first.Stop(t)
	b := testenv.StartBridge(t, optionsAs(t, broker, "bridge", config+"nats: {domain: home, stream: {maxAge: 2h}}"))
	flows(t, stream, "shop", "second")
	mustLack(t, run(t, b, 0, "validate", "--live"), "FAIL")
	if resync, status := testenv.RunBridge(t, optionsAs(t, broker, "admin", config, "resync")); status != 0 {
		t.Errorf("resync exited with %d:\n%s", status, resync.Log())
	}

	t.Run("reader's commands", func(t *testing.T) {
		tail := testenv.StartBridge(t, optionsAs(t, broker, "reader", config, "tail", "--since=1h"))
		tail.WaitLog(t, "invoices")
		mustHave(t, run(t, tail, 0, "get", "configmaps"), "invoices", "large")
		mustHave(t, run(t, tail, 0, "get", "configmaps", "large", "-n", "shop", "-o", "json"), "xxxxxxxx")
		mustHave(t, run(t, tail, 0, "status"), "watching")
		run(t, tail, 0, "verify")
	})
	t.Run("reader's library", func(t *testing.T) {
		readsExactly(t, connectAs(t, broker, "reader"), consumer.Selection{Cluster: "prod"}, "first", "invoices", "large", "second")
	})
	t.Run("tenant's library", func(t *testing.T) {
		own := testenv.AddTenantStream(t, testenv.JetStream(t, connectAs(t, broker, "admin")), "shop")
		testenv.ReadStream(t, connectAs(t, broker, "admin"), own).Wait(t, 0, testenv.Named("second"))
		selection := consumer.Selection{Cluster: "prod", Stream: own, Namespaces: []string{"shop"}, Tenant: true}
		readsExactly(t, connectAs(t, broker, "shop"), selection, "first", "large", "second")
	})
	for _, line := range regexp.MustCompile(`.*Violation.*`).FindAllString(broker.Process().Log(), -1) {
		// The commands' look for a listening bridge is optional, as the docs say.
		if !regexp.MustCompile(`reader".* "KUBEWAKE.k8s.prod.resync"`).MatchString(line) {
			t.Errorf("a documented user was denied: %s", line)
		}
	}

	t.Run("reader cannot write", func(t *testing.T) {
		isDenied(t, connectAs(t, broker, "reader"), "k8s.prod.configmaps.shop.first", "KUBEWAKE.k8s.prod.resync",
			"$JS.API.STREAM.PURGE."+streamName, "$JS.API.STREAM.DELETE."+streamName, "$JS.API.STREAM.UPDATE."+streamName)
	})
	t.Run("tenant cannot read another namespace", func(t *testing.T) {
		conn := connectAs(t, broker, "shop")
		create := "$JS.API.CONSUMER.CREATE." + streamName + ".c"
		isDenied(t, conn, create, create+".k8s.prod.*.billing.*", create+".k8s.prod.*.*.*", create+".k8s.prod.>",
			"$JS.API.STREAM.INFO."+streamName, "$JS.API.STREAM.MSG.GET."+streamName, "$JS.API.DIRECT.GET."+streamName,
			"$JS.API.DIRECT.GET."+streamName+".k8s.prod.configmaps.billing.invoices", "$JS.API.CONSUMER.NAMES."+streamName)
		for _, subject := range []string{"k8s.prod.*.billing.*", "_INBOX_reader.>"} {
			_, err := conn.SubscribeSync(subject)
			wasDenied(t, conn, subject, err)
		}
		other := consumer.Selection{Cluster: "prod", Stream: tenantStream, Namespaces: []string{"billing"}, Tenant: true}
		ctx, cancel := context.WithTimeout(t.Context(), testenv.Patience)
		defer cancel()
		if err := consumer.NewMirror[struct{}](testenv.JetStream(t, conn), other, nil).Run(ctx); !errors.Is(err, nats.ErrPermissionViolation) {
			t.Errorf("a mirror of billing ended with %v", err)
		}
	})
}

// readsExactly checks what a mirror and a durable subscription see.
func readsExactly(t *testing.T, conn *nats.Conn, selection consumer.Selection, want ...string) {
	t.Helper()
	js := testenv.JetStream(t, conn)
	ctx, cancel := context.WithTimeout(t.Context(), testenv.Patience)
	defer cancel()
	mirror, ended := consumer.NewMirror[struct{}](js, selection, nil), make(chan error, 1)
	go func() { ended <- mirror.Run(ctx) }()
	testenv.Must(t, mirror.WaitForSync(ctx))
	var mirrored, handled []string
	for _, item := range mirror.List() {
		mirrored = append(mirrored, item.Key.Name)
	}
	subscription := consumer.Subscription{Selection: selection, Durable: rand.Text()}
	testenv.Must(t, consumer.Subscribe(ctx, js, subscription, func(_ context.Context, e consumer.Event) error {
		if e.Type.Puts() && len(e.Object) > 0 {
			handled = append(handled, e.Key.Name)
		}
		if len(handled) == len(want) {
			cancel()
		}
		return nil
	}))
	testenv.Must(t, <-ended)
	slices.Sort(mirrored)
	slices.Sort(handled)
	if !slices.Equal(mirrored, want) || !slices.Equal(handled, want) {
		t.Errorf("the mirror has %v and the handler got %v, want %v", mirrored, handled, want)
	}
}

func isDenied(t *testing.T, conn *nats.Conn, subjects ...string) {
	t.Helper()
	for _, subject := range subjects {
		wasDenied(t, conn, subject, conn.Publish(subject, nil))
	}
}

func wasDenied(t *testing.T, conn *nats.Conn, subject string, err error) {
	t.Helper()
	testenv.Must(t, errors.Join(err, conn.FlushTimeout(time.Minute)))
	if last := fmt.Sprint(conn.LastError()); !strings.Contains(last, `"`+subject+`"`) {
		t.Errorf("%s was not denied; the last error is %s", subject, last)
	}
}

// without returns the documented bridge under another name, less the line with a subject.
func without(t *testing.T, name, subject string) string {
	t.Helper()
	user := strings.Replace(documentedUsers(t)[0], `"`+subject+`"`, "", 1)
	return strings.NewReplacer("user: bridge", "user: "+name, "_INBOX_bridge", "_INBOX_"+name).Replace(user)
}

func TestValidateLiveNamesEachMissingPermission(t *testing.T) {
	t.Parallel()
	var subjects, users []string
	for i, match := range regexp.MustCompile(`"(.+)"`).FindAllStringSubmatch(documentedUsers(t)[0], -1) {
		subjects, users = append(subjects, match[1]), append(users, without(t, fmt.Sprint("bridge", i), match[1]))
	}
	broker := startWithUsers(t, "", append(users, documentedUsers(t)[0])...)
	js := testenv.JetStream(t, connectAs(t, broker, "admin"))

	whole, status := testenv.RunBridge(t, optionsAs(t, broker, "bridge", configMapsIn("default"), "validate", "--live"))
	if _, err := js.Stream(t.Context(), streamName); status != 0 || !errors.Is(err, jetstream.ErrStreamNotFound) {
		t.Fatalf("with every permission: status %d, the stream's lookup gives %v:\n%s", status, err, whole.Log())
	}
	unmanaged, _ := testenv.RunBridge(t, optionsAs(t, broker, "bridge", configMapsIn("default")+"nats: {stream: {manage: false}}", "validate", "--live"))
	mustHave(t, unmanaged.Log(), "FAIL  stream "+streamName+" does not exist")

	stream, err := js.CreateStream(t.Context(), jetstream.StreamConfig{Name: streamName, Subjects: []string{"k8s.prod.*.*.*"}})
	testenv.Must(t, err)
	for i, subject := range subjects {
		live, status := testenv.RunBridge(t, optionsAs(t, broker, fmt.Sprint("bridge", i), configMapsIn("default"), "validate", "--live"))
		if out := live.Log(); status != 1 || strings.Count(out, "FAIL") != 1 || !strings.Contains(out, `"`+strings.TrimRight(subject, ".*>")) {
			t.Errorf("without %s: status %d, and:\n%s", subject, status, out)
		}
	}
	info, err := stream.Info(t.Context())
	testenv.Must(t, err)
	if len(subjects) == 0 || info.State.LastSeq != 0 || info.State.Consumers != 0 {
		t.Errorf("%d checks left %+v in the stream", len(subjects), info.State)
	}
}

func TestDeniedSubjectGivesOneMessageAndLosesNothing(t *testing.T) {
	t.Parallel()
	for _, subject := range []string{"k8s.prod.>", "$JS.API.STREAM.CREATE." + streamName} {
		t.Run(strings.Trim(subject, "$>."), func(t *testing.T) {
			t.Parallel()
			broker, ns := startWithUsers(t, "", without(t, "bridge", subject)), kube.Namespace(t)
			kube.PutConfigMap(t, ns, "waiting", nil)
			b := testenv.StartBridge(t, optionsAs(t, broker, "bridge", configMapsIn(ns)))
			waitRepeated(t, broker.Process(), "Publish Violation", 3)
			if lines := complaints(b.Process); len(lines) != 1 || !strings.Contains(lines[0], strings.TrimRight(subject, ">")) {
				t.Errorf("want one message with the subject, got:\n%s", strings.Join(lines, "\n"))
			}
			mustLack(t, b.Log(), "s3cret")

			config, err := os.ReadFile(broker.ConfigPath)
			testenv.Must(t, err)
			testenv.Must(t, os.WriteFile(broker.ConfigPath, []byte(strings.Replace(string(config), "publish: [", `publish: ["`+subject+`"`, 1)), 0o600))
			broker.Restart(t)
			testenv.ReadStream(t, connectAs(t, broker, "admin"), streamName).Wait(t, 0, testenv.Named("waiting"), testenv.Is(event.TypeSnapshot))
		})
	}
}

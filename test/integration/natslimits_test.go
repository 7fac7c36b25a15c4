package integration

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/nats-io/nkeys"

	"github.com/kubewake/kubewake/event"
	jslog "github.com/kubewake/kubewake/internal/log/jetstream"
	"github.com/kubewake/kubewake/internal/testenv"
)

// command runs a command with the bridge's config, and returns its output.
func (r *rig) command(wantStatus int, args ...string) string {
	r.t.Helper()
	p := r.bridge.Command(r.t, args...)
	if status := p.Wait(r.t); status != wantStatus {
		r.t.Fatalf("%v exited with %d, want %d:\n%s", args, status, wantStatus, p.Log())
	}
	return p.Log()
}

// awaitWriter asks the bridge about itself, as `status` does, until done accepts the answer.
func (r *rig) awaitWriter(what string, done func(*event.Heartbeat) bool) {
	r.t.Helper()
	r.bridge.Eventually(r.t, what, func() error {
		m, err := r.js.Conn().Request(jslog.ResyncSubject("k8s", r.ns), []byte(`{"source":"_bridge"}`), testenv.Patience/20)
		if err != nil {
			return err
		}
		var reply jslog.ResyncReply
		if err := json.Unmarshal(m.Data, &reply); err != nil || reply.Writer == nil || !done(reply.Writer) {
			return fmt.Errorf("it answers %s", m.Data)
		}
		return nil
	})
}

// restartCleanly expects a restart to store one claim, and to go on with no resync.
func (r *rig) restartCleanly(whileStopped func()) {
	r.t.Helper()
	r.stop()
	last := r.stream.Last(r.t)
	whileStopped()
	r.put("meanwhile")
	r.start()
	r.expect("added meanwhile")
	r.delete("meanwhile")
	r.expect("deleted meanwhile")
	epochs := map[string]bool{}
	for _, m := range r.stream.Messages(r.t).After(last).Where(testenv.Is(event.TypeHeartbeat)) {
		epochs[m.Heartbeat.Epoch] = true
	}
	equal(r.t, "claims", len(epochs), 1)
}

func TestStrictServerAndSubscribersCannotLockTheWriterOut(t *testing.T) {
	t.Parallel()
	r := newRig(t, calm)
	r.startNATS(testenv.NATSOptions{Config: testenv.StrictNATS, Version: "v2.15.3"})
	r.config = "nats: {stream: {maxBytes: 16Mi}}"
	r.sync(numbered(120)...)
	r.restartCleanly(func() {})
	if out := r.command(0, "validate", "--live"); strings.Contains(out, "subscriber") || strings.Contains(out, "quota") {
		t.Errorf("validate warns too soon:\n%s", out)
	}
	r.restartCleanly(func() {
		for i := range testenv.StrictConsumers {
			testenv.Eventually(t, "a consumer", func() error {
				_, err := r.js.CreateConsumer(t.Context(), r.streamName(), jetstream.ConsumerConfig{Durable: fmt.Sprint("subscriber", i)})
				return err
			})
		}
	})
	mentions(t, r.command(0, "validate", "--live"), "no new subscriber can read", "max_consumers")
}

// threeReplicasOnly returns a server config with an account that has no other tier. Clients need no login.
func threeReplicasOnly(t *testing.T) string {
	t.Helper()
	key := func(create func() (nkeys.KeyPair, error)) (nkeys.KeyPair, string) {
		pair, err := create()
		testenv.Must(t, err)
		public, err := pair.PublicKey()
		testenv.Must(t, err)
		return pair, public
	}
	sign := func(claims jwt.Claims, by nkeys.KeyPair) string {
		token, err := claims.Encode(by)
		testenv.Must(t, err)
		return token
	}
	operator, operatorID := key(nkeys.CreateOperator)
	_, systemID := key(nkeys.CreateAccount)
	account, accountID := key(nkeys.CreateAccount)
	_, userID := key(nkeys.CreateUser)
	claims, user := jwt.NewAccountClaims(accountID), jwt.NewUserClaims(userID)
	claims.Limits.JetStreamTieredLimits = jwt.JetStreamTieredLimits{"R3": {MemoryStorage: -1, DiskStorage: -1, Streams: -1, Consumer: -1}}
	user.BearerToken = true
	return fmt.Sprintf("operator: %q\nsystem_account: %q\nresolver: MEMORY\nresolver_preload: {%q: %q, %q: %q}\ndefault_sentinel: %q",
		sign(jwt.NewOperatorClaims(operatorID), operator), systemID, systemID, sign(jwt.NewAccountClaims(systemID), operator),
		accountID, sign(claims, operator), sign(user, account))
}

func TestAccountThatAllowsOnlyThreeReplicas(t *testing.T) {
	t.Parallel()
	r := newRig(t, calm)
	config := threeReplicasOnly(t)
	r.useNATS(testenv.StartNATSCluster(t, testenv.NATSOptions{Config: config, Version: "v2.15.3"}).URL())
	r.config = "nats: {stream: {replicas: 3}}"
	r.sync("a")
	r.restartCleanly(func() {})
	if strings.Contains(r.bridge.Log(), "no consumer") {
		t.Error("the restart did without a consumer")
	}
}

func TestSettingThatStallsAFullStream(t *testing.T) {
	t.Parallel()
	type stall struct {
		server, setting string
		discard         jetstream.DiscardPolicy
	}
	each(t, map[string]stall{
		"discard": {setting: "discard: new", discard: jetstream.DiscardNew},
		"quota":   {server: "accounts {A {jetstream {max_file: 1MB}, users [{user: a, password: a}]}}\nno_auth_user: a", setting: "nats.stream.maxBytes"},
	}, func(t *testing.T, c stall) {
		const limited = "nats: {stream: {maxBytes: 1Mi}}"
		r := newRig(t, calm)
		r.startNATS(testenv.NATSOptions{Config: c.server})
		_, err := r.js.CreateStream(t.Context(), jetstream.StreamConfig{Name: r.streamName(), Subjects: []string{"k8s." + r.ns + ".>"}, Discard: c.discard})
		testenv.Must(t, err)
		r.config = limited
		equal(t, "exit status", r.start().Wait(t), 1)
		mentions(t, r.bridge.Log(), "refusing stream", c.setting)
		mentions(t, r.command(1, "validate", "--live"), "FAIL  refusing stream", c.setting)

		r.config = ""
		r.sync("a")
		r.restartCleanly(func() { r.config = limited })
		mentions(t, r.bridge.Log(), c.setting)
		mentions(t, r.command(0, "status"), c.setting)
		mentions(t, r.command(0, "validate", "--live"), c.setting)
		equal(t, "warnings", metric(t, r.bridge, "kubewake_warnings"), 1.0)

		for i := range 25 {
			r.kube.PutConfigMap(t, r.ns, "a", map[string]string{"fill": strings.Repeat("x", 50_000), "write": fmt.Sprint(i)})
		}
		r.awaitWriter("the stall", func(w *event.Heartbeat) bool {
			return strings.Contains(w.Error, "NATS is not storing") && strings.Contains(w.Error, c.setting)
		})
	})
}

func TestLargeObjectAcrossALeafLink(t *testing.T) {
	t.Parallel()
	r := newRig(t, calm)
	hub, leaf := testenv.StartNATSLeaf(t)
	r.useNATS(hub.URL())
	r.natsURL, r.config, r.source = leaf.URL(), "nats: {domain: hub}", "previous: true"
	r.sync()
	for _, letter := range []string{"a", "b"} {
		r.kube.PutConfigMap(t, r.ns, "big", map[string]string{"fill": strings.Repeat(letter, 850_000)})
	}
	if modified := r.expect("added big", "modified big")[1]; modified.Object.Parts == nil || modified.Object.Parts.Size < 1_700_000 {
		t.Errorf("the event lacks its previous form: %+v", modified.Object.Parts)
	}
	// A release reads the last form back, as an inferred delete does.
	r.bridge.WriteConfig(t, strings.Replace(r.configText(), r.source, "labelSelector: tier=web", 1))
	if released := r.wait(testenv.Is(event.TypeReleased)); released.Object.Parts == nil || released.Object.Parts.Size < 850_000 {
		t.Errorf("the release lacks the object: %+v", released.Object.Parts)
	}
	if strings.Contains(hub.Process().Log(), "Leafnode connection closed") {
		t.Error("the link was dropped")
	}
}

func TestFullDiskIsNamedAndLosesNothing(t *testing.T) {
	t.Parallel()
	if !testenv.CanFillDisk {
		t.Skip("only Linux can fill a running server's disk")
	}
	r := newRig(t, calm)
	r.startNATS(testenv.NATSOptions{Version: "v2.15.3"})
	r.sync("a")
	notStoring := func(w *event.Heartbeat) bool { return strings.HasPrefix(w.Error, "NATS is not storing") }
	r.broker.FillDisk(t)
	r.put("b", "c")
	r.awaitWriter("the full disk", notStoring)
	r.broker.FreeDisk(t)
	mentions(t, r.bridge.Log(), "NATS is not storing", "restart nats-server")
	mentions(t, r.command(1, "status", "--check"), "running", "NATS is not storing", "restart nats-server")

	// A bridge that cannot even claim the stream says the same.
	r.bridge = r.bridge.Again(t)
	r.awaitWriter("the full disk at the claim", notStoring)
	mentions(t, r.command(1, "status", "--check"), "running", "NATS is not storing")

	r.broker.Restart(t)
	r.expect("added b", "added c")
	r.awaitWriter("the end of the fault", func(w *event.Heartbeat) bool { return w.Error == "" })
}

func TestWarningsAndARejectedReloadReachTheHeartbeat(t *testing.T) {
	t.Parallel()
	r := newRig(t, calm)
	r.source = "drop: [spec.nonesuch]"
	r.sync("a")
	r.stream.Wait(t, 0, func(m testenv.Message) bool {
		return strings.Contains(strings.Join(m.Heartbeat.Warnings, ""), "nonesuch")
	})

	r.bridge.WriteConfig(t, r.configText()+"\nsurces: []")
	rejected := r.wait(func(m testenv.Message) bool { return m.Heartbeat.ReloadError != "" })
	mentions(t, rejected.Heartbeat.ReloadError, "surces")
	status, _ := testenv.RunBridge(t, testenv.BridgeOptions{Config: r.configText(), NATS: r.natsURL, Args: []string{"status"}})
	mentions(t, status.Log(), "nonesuch", "surces")
	equal(t, "the reload's metric", metric(t, r.bridge, "kubewake_config_last_reload_successful"), 0.0)

	r.bridge.WriteConfig(t, r.configText())
	r.stream.Wait(t, rejected.Seq, testenv.Is(event.TypeHeartbeat), func(m testenv.Message) bool { return m.Heartbeat.ReloadError == "" })
	equal(t, "lines about the warning", strings.Count(r.bridge.Log(), "may not do what was meant"), 1)
}

package commands

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/testenv"
)

// follow starts a tail and waits until it reads.
func (r *rig) follow(args ...string) *testenv.Process {
	r.Helper()
	stream := r.jetStream()
	readers := func() (n int) {
		for info := range stream.ListConsumers(r.Context()).Info() {
			if info.Config.Description == "kubewake command" {
				n++
			}
		}
		return n
	}
	before := readers()
	p := r.bridge.Command(r, append([]string{"tail"}, args...)...)
	p.Eventually(r, "tail reads", func() error {
		if n := readers(); n <= before {
			return fmt.Errorf("%d consumers", n)
		}
		return nil
	})
	return p
}

func TestTail(t *testing.T) {
	r := newRig(t)
	r.start("sources: [{resource: configmaps, namespaces: [NS], labelSelector: '!out'}]", 1)
	// The earlier form must be found among many versions, and between other messages.
	for i := range 12 {
		r.put("old", strconv.Itoa(i))
		r.put("other", strconv.Itoa(i))
	}
	tail := r.follow("cm")
	r.put("old", "12")
	r.put("old", "12", "tier=web")
	r.put("new", "1")
	kube.PutConfigMap(t, r.ns, "old", nil, "out=yes")
	r.remove("new")
	r.bridge.Stop(t)
	tail.WaitLog(t, "stopped")
	if status := tail.Stop(t); status != 0 {
		t.Errorf("exit status %d", status)
	}
	var got []string
	for line := range strings.Lines(squeeze(tail.Stdout())) {
		_, rest, _ := strings.Cut(line, " ")
		got = append(got, strings.ReplaceAll(rest, r.ns, "NS"))
	}
	want := `modified configmaps NS/old data.v: "11" → "12"
modified configmaps NS/old metadata.labels.tier: none → "web"
added configmaps NS/new
released configmaps NS/old reason: selector
deleted configmaps NS/new
bridge `
	if !strings.HasPrefix(strings.Join(got, ""), want) {
		t.Errorf("got:\n%s\nwant:\n%s", strings.Join(got, ""), want)
	}
}

func TestTailHistory(t *testing.T) {
	r := newRig(t)
	elsewhere := kube.Namespace(t)
	kube.PutConfigMap(t, r.ns, "first", nil, "test="+r.ns)
	kube.PutConfigMap(t, elsewhere, "far", nil, "test="+r.ns)
	r.start("sources: [{resource: configmaps, labelSelector: test=NS}]", 1)
	r.put("early", "1", "test="+r.ns)
	since := now()
	big := strings.Repeat("x", 1<<20-100)
	r.put("big", big, "test="+r.ns)
	r.publish("k8s.test.configmaps."+r.ns+".foreign", "hello")
	r.publish("k8s.test.configmaps._all._later", `{"type":"io.kubewake.feed.later"}`, event.HeaderType+": io.kubewake.feed.later")
	r.put("late", "1", "test="+r.ns)

	p := r.run(0, "tail", "--since", "1h", "--no-follow", "-n", r.ns)
	has(t, p.Stdout(), "resync.begin configmaps * first sync", "snapshot configmaps "+r.ns+"/first", "2 objects, digest", "/late")
	lacks(t, p.Log(), "far", "later")
	has(t, p.Stderr(), "skipping a message that is not kubewake's: subject k8s.test.configmaps."+r.ns+".foreign")
	lacks(t, r.run(0, "tail", "--since", "1h", "--no-follow", "--no-snapshots").Stdout(), "/first")

	lines := r.run(0, "tail", "--since", since, "--no-follow", "-o", "json").Stdout()
	if got := gjson.Get(lines, `..#(type%"*.object.*")#.data.ref.name`).Raw; got != `["big","late"]` {
		t.Errorf("objects since %s: %s", since, got)
	}
	if r.stream.Wait(t, 0, testenv.Named("big")).Object.Parts == nil || gjson.Get(lines, `..#(data.ref.name=="big").data.object.data.v`).Str != big {
		t.Error("the large object did not go in parts and come out whole")
	}
	field(t, r.run(0, "get", "cm", "big", "-o", "json"), "objects.0.object.data.v", `"`+big+`"`)
}

func TestTailOutlastsNATS(t *testing.T) {
	r := newRig(t)
	r.start(configMaps, 1)
	tail := r.follow()
	r.put("before", "1")
	tail.WaitLog(t, "/before")
	r.broker.Restart(t)
	r.put("after", "1")
	tail.WaitLog(t, "/after")
	testenv.Must(t, testenv.JetStream(t, r.broker.Connect(t)).DeleteStream(t.Context(), streamName))
	kube.PutConfigMap(t, r.ns, "zoo", nil)
	tail.WaitLog(t, "/zoo")
	has(t, tail.Log(), "the stream was replaced", "snapshot configmaps "+r.ns+"/before")
	if n := strings.Count(squeeze(tail.Stdout()), "added configmaps "+r.ns+"/before"); n != 1 {
		t.Errorf("an event was shown %d times", n)
	}
}

func TestClusterTextIsInertAndSecretsStayHidden(t *testing.T) {
	r := newRig(t)
	r.start("sources: [{resource: roles, namespaces: [NS]}, {resource: secrets, namespaces: [NS], secretData: true, skipUnchanged: true}]", 2)
	const name = "a\x1b[2J\nb\u009b *"
	roles := kube.Client.RbacV1().Roles(r.ns)
	apply := func(value string) {
		kube.Apply(t, r.ns, `{"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}, "data": {"key": "`+value+`"}}`)
		role := &rbacv1.Role{ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: map[string]string{"note": "\u009b\u202e" + value[:1]}}}
		_, err := roles.Update(t.Context(), role, metav1.UpdateOptions{})
		testenv.Must(t, err)
	}
	apply("Zmlyc3Qh")
	r.stream.Until(t, "both exist", func(ms testenv.Messages) bool { return len(ms.Where(testenv.Is(event.TypeAdded))) == 2 })
	since := now()
	apply("c2Vjb25k")
	r.stream.Until(t, "both change", func(ms testenv.Messages) bool { return len(ms.Where(testenv.Is(event.TypeModified))) == 2 })
	r.bridge.Stop(t)
	tail := r.run(0, "tail", "--since", "1h", "--no-follow").Log()
	has(t, tail, "/s data.key\n")
	history, diff := r.run(0, "history").Log(), r.run(1, "diff", "--from", since).Log()
	has(t, diff, "+ key: (hidden, changed)")
	apply("dGhpcmQh")
	for _, text := range []string{tail, history, diff, r.run(0, "get", "roles").Log(), r.run(1, "verify").Log()} {
		has(t, text, `a\x1b[2J\nb\u009b *`)
	}
	for _, text := range []string{
		history, diff, r.run(0, "export", "roles").Log(), r.run(0, "get", "roles", "-o", "name").Log(),
		tail, r.run(1, "verify").Log(), r.run(1, "verify", "-o", "json").Log(), r.run(0, "get", "secrets").Log(),
		r.run(0, "get", "roles", name, "-o", "json").Log(), r.run(0, "get", "roles", "-o", "yaml").Log(),
		r.run(0, "tail", "roles", "--since", "1h", "--no-follow", "-o", "json").Log(),
	} {
		lacks(t, text, "\x1b", "\u009b", "\u202e", "Zmlyc3Qh", "c2Vjb25k", "dGhpcmQh")
	}
}

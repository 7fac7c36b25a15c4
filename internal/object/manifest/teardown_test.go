package manifest

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/wire"
)

var epoch = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

func second(n int) time.Time { return epoch.Add(time.Duration(n) * time.Second) }

// eventOf reads "second verb kind name version". The verb "marked" is a modification that asks for deletion, at the second of its version.
func eventOf(t *testing.T, line string) *wire.Event {
	var at, version int
	var verb, kind, name string
	if _, err := fmt.Sscan(line, &at, &verb, &kind, &name, &version); err != nil {
		t.Fatal(line, err)
	}
	head, more := "kind: "+kind, "namespace: shop"
	switch kind {
	case "Namespace":
		more = "labels: {}"
	case "Widget":
		head += ", apiVersion: example.com/v1"
	case "CRD":
		head, more = "apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, spec: {group: example.com, names: {kind: Widget}}", "labels: {}"
	case "Pod":
		more += ", ownerReferences: [{controller: true}]"
	}
	if verb == "marked" {
		verb, more = "modified", more+fmt.Sprintf(", deletionTimestamp: %q", second(version).Format(time.RFC3339))
	}
	e := &wire.Event{Record: wire.Record{At: second(at)}}
	e.Type = event.Type("io.kubewake.object." + verb)
	e.Ref, e.Object = parse(t, fmt.Sprintf("%s, metadata: {name: %s, creationTimestamp: t, %s}", head, name, more))
	e.Ref.UID, e.Ref.ResourceVersion = kind+name, fmt.Sprint(version)
	return e
}

// Each script starts with the ConfigMaps a and b, and is asked about second 100. A version is the second of its write.
func TestTeardowns(t *testing.T) {
	const ns = "3 added Namespace shop 3; "
	for name, c := range map[string]struct{ script, want string }{
		"announced":                      {ns + "90 marked Namespace shop 90; 91 deleted ConfigMap a 91", "namespace shop before 3"},
		"announced after it took one":    {ns + "99 deleted ConfigMap a 99; 101 marked Namespace shop 98", "namespace shop before 3"},
		"gone before its objects":        {ns + "90 marked Namespace shop 90; 91 deleted Namespace shop 91", "namespace shop before 3"},
		"a delete just ahead of it":      {ns + "99 deleted ConfigMap a 99; 101 marked Namespace shop 100; 102 deleted ConfigMap b 102", ""},
		"deleted and restored":           {ns + "50 marked Namespace shop 50; 51 deleted Namespace shop 51; 60 added Namespace shop 60", ""},
		"emptied, and known to stay":     {ns + "99 deleted ConfigMap a 99; 101 deleted ConfigMap b 101", ""},
		"emptied":                        {"99 deleted ConfigMap a 99; 101 deleted ConfigMap b 101", "namespace shop before 2"},
		"held by a finalizer":            {"98 deleted ConfigMap a 98; 99 marked ConfigMap b 99", "namespace shop before 2"},
		"one stays":                      {"99 deleted ConfigMap a 99", ""},
		"the other goes much later":      {"99 deleted ConfigMap a 99; 300 deleted ConfigMap b 300", ""},
		"something is created meanwhile": {"99 deleted ConfigMap a 99; 101 added Secret c 101; 102 deleted ConfigMap b 102", ""},
		"only a controller's pod went":   {"99 deleted Pod p 99; 101 deleted ConfigMap a 101; 102 deleted ConfigMap b 102", ""},
		"a fixture stays away":           {"10 deleted ConfigMap a 10; 11 deleted ConfigMap kube-root-ca.crt 11", "namespace shop before 2"},
		"a fixture comes back":           {"10 deleted ConfigMap a 10; 11 deleted ServiceAccount default 11; 12 added ServiceAccount default 12", ""},
		"a CRD":                          {ns + "4 added CRD w 4; 5 added Widget x 5; 90 marked CRD w 90", "the CRD of Widget.example.com before 5"},
	} {
		var events []*wire.Event
		live := map[string]*Object{}
		for line := range strings.SplitSeq("1 added ConfigMap a 1; 2 added ConfigMap b 2; "+c.script, ";") {
			e := eventOf(t, line)
			if events = append(events, e); e.At.After(second(100)) {
				continue
			}
			if live[e.Ref.UID] = Judge(nil, e, second(100), false); e.Type.Removes() {
				delete(live, e.Ref.UID)
			}
		}
		var left []*Object
		for _, o := range live {
			left = append(left, o)
		}
		teardowns := NewTeardowns(left, second(100))
		for _, e := range events {
			if Kind(e.Ref) == "Namespace" || IsCRD(e.Ref) {
				teardowns.SeeParent(e)
			}
		}
		if _, _, needed := teardowns.Window(second(1000)); needed {
			for _, e := range events {
				teardowns.See(e)
			}
		}
		got := ""
		for _, found := range teardowns.UnderWay(left) {
			got += fmt.Sprint(found.Of, " before ", found.Before.Sub(epoch).Seconds())
		}
		if got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

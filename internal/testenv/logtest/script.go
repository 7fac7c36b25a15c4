package logtest

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/testenv"
	"github.com/kubewake/kubewake/internal/wire"
)

// Script makes the messages of one cluster's bridge from lines of text.
//
//	beat, stop, restart            a heartbeat; the last one of an epoch; a new epoch's first
//	feed SOURCE [NAMESPACE]        the next messages are of that feed
//	describe APIVERSION KIND       its source's description, and the kind of its objects
//	checkpoint STATE [ERROR]
//	begin REASON, end [SECONDS]    a full resync's markers. The end of a gap says how long ago that began.
//	version VERSION                that of the next object event, in place of its feed's counter
//	TYPE NAMESPACE/NAME [YAML]     an object event. YAML is the inside of a flow map, and may have metadata.
type Script struct {
	Cluster string
	// Now is the time of the next messages.
	Now time.Time

	epoch, reports uint64
	feeds          map[wire.Key]*feed
	feed           *feed
}

type feed struct {
	wire.FeedState
	key              wire.Key
	apiVersion, kind string
	// version, if set, is that of the next object event.
	version string
	begun   event.Sequence
	objects map[string]event.Ref
	digest  event.Digest
}

// Play returns a line's message, or nil if it has none.
func (s *Script) Play(t testenv.TB, line string) *nats.Msg {
	verb, rest, _ := strings.Cut(line, " ")
	first, more, _ := strings.Cut(rest, " ")
	fd := s.feed
	switch verb {
	case "restart":
		s.epoch, s.reports = s.epoch+1, 0
		fallthrough
	case "beat", "stop":
		return s.message(nil, event.TypeHeartbeat, event.TokenNone, event.TokenNone, event.Heartbeat{Epoch: s.epochText(), Stopped: verb == "stop"})
	case "feed":
		key := wire.Key{Cluster: s.Cluster, Source: first, Namespace: more}
		if s.feeds == nil {
			s.feeds = map[wire.Key]*feed{}
		}
		s.feed = cmp.Or(s.feeds[key], &feed{key: key, FeedState: wire.FeedState{Config: "c"}, apiVersion: "v1", kind: "ConfigMap", objects: map[string]event.Ref{}})
		s.feeds[key] = s.feed
		return nil
	case "version":
		fd.version = first
		return nil
	case "describe":
		fd.apiVersion, fd.kind = first, more
		id := schema.FromAPIVersionAndKind(first, more)
		d := event.Description{Group: id.Group, Version: id.Version, Kind: more, Resource: strings.ToLower(more) + "s", Namespaced: more != "Node" && more != "Namespace", Fingerprint: "c"}
		return s.message(&feed{key: fd.key.OfSource()}, event.TypeDescription, event.TokenAll, event.TokenDescription, d)
	case "checkpoint":
		return s.message(fd, event.TypeCheckpoint, fd.scope(), event.TokenCheckpoint, event.Checkpoint{State: event.State(first), Error: more})
	case "begin":
		reason := event.Reason(first)
		fd.Resync = wire.Resync{Reason: reason, Mode: event.ModeFull, Gap: reason != event.ReasonRequested}
		fd.Counter++
		fd.begun = event.NewSequence(s.epochNumber(), fd.Counter)
		return s.message(fd, event.TypeResyncBegin, fd.scope(), event.TokenResync, event.Marker{Resync: fd.begun, Reason: reason, Mode: event.ModeFull})
	case "end":
		marker := event.Marker{Resync: fd.begun, Reason: fd.Resync.Reason, Mode: event.ModeFull, Gap: fd.Resync.Gap, Floor: fd.begun, ResourceVersion: fd.Newest, Count: len(fd.objects), Unchanged: first == "unchanged"}
		if seconds, err := strconv.Atoi(first); err == nil {
			marker.Since = s.Now.Add(-time.Duration(seconds) * time.Second)
		}
		fd.Counter, fd.Floor, fd.Resync = fd.Counter+1, fd.begun, wire.Resync{}
		return s.message(fd, event.TypeResyncEnd, fd.scope(), event.TokenResync, marker)
	}
	return s.object(t, event.Type("io.kubewake.object."+verb), first, more)
}

func (s *Script) object(t testenv.TB, kind event.Type, path, fields string) *nats.Msg {
	fd, object := s.feed, unstructured.Unstructured{}
	ref := event.Ref{APIVersion: fd.apiVersion, Kind: fd.kind, ResourceVersion: cmp.Or(fd.version, fmt.Sprint(fd.Counter+1))}
	fd.version = ""
	ref.Namespace, ref.Name, _ = strings.Cut(path, "/")
	if ref.UID = "uid-" + ref.Name; kind == event.TypeSnapshot {
		ref = cmp.Or(fd.objects[path], ref)
	}
	testenv.Must(t, yaml.Unmarshal([]byte("{"+fields+"}"), &object.Object))
	object.SetAPIVersion(ref.APIVersion)
	object.SetKind(ref.Kind)
	object.SetNamespace(ref.Namespace)
	object.SetName(ref.Name)
	object.SetUID(types.UID(ref.UID))
	object.SetResourceVersion(ref.ResourceVersion)
	return s.Change(kind, event.ObjectData{Ref: ref, Object: wire.Encode(object.Object)})
}

// Change returns the message of an object event of the present feed.
func (s *Script) Change(kind event.Type, data event.ObjectData) *nats.Msg {
	fd, ref, path := s.feed, data.Ref, data.Ref.Namespace+"/"+data.Ref.Name
	fd.Counter, fd.Newest = fd.Counter+1, ref.ResourceVersion
	if old, had := fd.objects[path]; had {
		fd.digest = fd.digest.Toggle(old.UID, old.ResourceVersion)
	}
	if delete(fd.objects, path); !kind.Removes() {
		fd.objects[path], fd.digest = ref, fd.digest.Toggle(ref.UID, ref.ResourceVersion)
	}
	msg := s.message(fd, kind, event.Escape(ref.Namespace), event.Escape(ref.Name), data)
	if kind.Puts() {
		msg.Header.Set("Kubewake-Object", (&wire.IndexEntry{UID: ref.UID, Version: ref.ResourceVersion}).Header())
	}
	return msg
}

func (fd *feed) scope() string {
	if fd.key.Namespace == "" {
		return event.TokenAll
	}
	return event.Escape(fd.key.Namespace)
}

func (s *Script) epochNumber() uint64 { return 1_000_000_000_000 + s.epoch }
func (s *Script) epochText() string   { return fmt.Sprint(s.epochNumber()) }

// message makes one of a feed, or with nil of the bridge.
func (s *Script) message(fd *feed, kind event.Type, namespace, name string, data any) *nats.Msg {
	subject, header := event.Subject{Prefix: "k8s", Cluster: s.Cluster, Source: event.TokenBridge, Namespace: namespace, Name: name}, wire.Header{Type: kind}
	envelope := event.Envelope{SpecVersion: "1.0", Type: kind, Time: s.Now.UTC(), Source: "/" + s.Cluster + "/" + event.TokenBridge, DataContentType: "application/json", Data: wire.Encode(data)}
	if fd != nil {
		subject.Source = event.Escape(fd.key.Source)
		envelope.Source = "/" + s.Cluster + "/" + subject.Source + "/" + fd.scope()
	}
	if fd != nil && kind != event.TypeDescription {
		header.Count, header.Digest, header.Feed = fmt.Sprint(len(fd.objects)), fd.digest.String(), fd.Header(fd.scope())
	}
	if header.Feed != "" && kind != event.TypeCheckpoint {
		envelope.Sequence = event.NewSequence(s.epochNumber(), fd.Counter)
		envelope.ID = string(envelope.Sequence)
	} else {
		envelope.ID, s.reports = fmt.Sprint(s.epochText(), "-n", s.reports), s.reports+1
	}
	headers := new(wire.HeaderWriter)
	headers.Reset(&header, s.epochText())
	return &nats.Msg{Subject: subject.String(), Header: headers.Header, Data: wire.Encode(envelope)}
}

package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/kubewake/kubewake/event"
)

// version is one state of one object.
type version struct {
	namespace, name, uid, resourceVersion string
}

func (v version) String() string { return v.namespace + "/" + v.name + "@" + v.resourceVersion }

// revision returns etcd's revision of a version that the harness wrote.
func (v version) revision() int64 {
	n, _ := strconv.ParseInt(v.resourceVersion, 10, 64) // put formatted it
	return n
}

func newestOf(versions []version) version {
	return slices.MaxFunc(versions, func(x, y version) int { return cmp.Compare(x.revision(), y.revision()) })
}

// content is what a stretch of a stream holds.
type content struct {
	// versions are read from the objects themselves, so an event without its object does not count.
	versions []version
	ends     []end
}

// end is a resync's end marker.
type end struct {
	reason event.Reason
	count  int
	digest string
}

// add takes a message: one of the bridge's, or with no type a bare object, as the baseline publishes it.
func (c *content) add(kind event.Type, body []byte) {
	switch {
	case kind == "":
		c.versions = append(c.versions, versionOf(gjson.GetBytes(body, "metadata")))
	case kind.Puts():
		c.versions = append(c.versions, versionOf(gjson.GetBytes(body, "data.object.metadata")))
	case kind.Removes():
		// Nothing is ever removed here, so this matches no wanted version.
		c.versions = append(c.versions, version{name: gjson.GetBytes(body, "subject").Str, resourceVersion: "removed"})
	case kind == event.TypeResyncEnd:
		data := gjson.GetBytes(body, "data")
		c.ends = append(c.ends, end{event.Reason(data.Get("reason").Str), int(data.Get("count").Int()), data.Get("digest").Str})
	}
}

func versionOf(metadata gjson.Result) version {
	field := func(name string) string { return strings.Clone(metadata.Get(name).Str) }
	return version{field("namespace"), field("name"), field("uid"), field("resourceVersion")}
}

// holdsExactly returns an error unless each wanted version is there once, and no other is.
func (c *content) holdsExactly(want []version) error {
	seen := make(map[version]int, len(want))
	for _, v := range want {
		seen[v] = 0
	}
	var missing, repeated, unexpected []version
	for _, v := range c.versions {
		switch n, wanted := seen[v]; {
		case !wanted:
			unexpected = append(unexpected, v)
		case n > 0:
			repeated = append(repeated, v)
		default:
			seen[v]++
		}
	}
	for _, v := range want {
		if seen[v] == 0 {
			missing = append(missing, v)
		}
	}
	fault := func(what string, versions []version) error {
		if len(versions) == 0 {
			return nil
		}
		return fmt.Errorf("%d %s, such as %s", len(versions), what, versions[0])
	}
	return errors.Join(fault("missing", missing), fault("repeated", repeated), fault("unexpected", unexpected))
}

// endsWith returns an error unless each of the feeds resynced once, for this reason, and together they came to this state.
func (c *content) endsWith(feeds int, reason event.Reason, state []version) error {
	if len(c.ends) != feeds {
		return fmt.Errorf("%d resyncs, want %d", len(c.ends), feeds)
	}
	var count int
	var got, want event.Digest
	for _, e := range c.ends {
		var digest event.Digest
		if err := digest.UnmarshalText([]byte(e.digest)); err != nil {
			return err
		}
		if e.reason != reason {
			return fmt.Errorf("a resync's reason is %s, want %s", e.reason, reason)
		}
		count, got = count+e.count, got^digest
	}
	for _, v := range state {
		want = want.Toggle(v.uid, v.resourceVersion)
	}
	if count != len(state) || got != want {
		return fmt.Errorf("the markers say %d objects with digest %s; the cluster has %d with %s", count, got, len(state), want)
	}
	return nil
}

package verify

import (
	"crypto/sha256"
	"encoding/json"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kjson "k8s.io/apimachinery/pkg/util/json"

	"github.com/kubewake/kubewake/event"
)

type key struct{ source, namespace, name string }

// entry is all that is kept of an object.
type entry struct {
	key     key
	version *Version
}

// Version is one state of an object. Nil is an object that is not there.
type Version struct {
	UID             string `json:"uid"`
	ResourceVersion string `json:"resourceVersion"`
	// content is a hash of the shaped object, or empty if that is not known.
	content string
	// lags is set where skipUnchanged lets the stream keep an older resourceVersion for the same content.
	lags bool
}

func (v *verifier) versionOf(source string, ref event.Ref, body []byte) *Version {
	version := &Version{UID: ref.UID, ResourceVersion: ref.ResourceVersion}
	// All of a source's feeds have one config.
	for _, feed := range v.feeds[source] {
		if !v.guessed {
			version.content, version.lags = contentHash(body), feed.Config.SkipUnchanged
		}
		break
	}
	return version
}

// same compares content too, since a new default in a schema changes objects and leaves their resourceVersions.
func same(a, b *Version) bool {
	switch {
	case a == nil || b == nil:
		return a == b
	case a.content == "" || b.content == "":
		return a.UID == b.UID && a.ResourceVersion == b.ResourceVersion
	}
	return a.UID == b.UID && a.content == b.content && (a.lags || a.ResourceVersion == b.ResourceVersion)
}

// contentHash ignores the resourceVersion, and the key order and spelling that client-go does not keep.
func contentHash(body []byte) string {
	var object unstructured.Unstructured
	if kjson.Unmarshal(body, &object.Object) != nil {
		return ""
	}
	object.SetResourceVersion("")
	canonical, err := json.Marshal(object.Object)
	if err != nil {
		return ""
	}
	sum := sha256.Sum256(canonical)
	return string(sum[:])
}

package verify

import (
	"crypto/sha256"
	"encoding/json"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kjson "k8s.io/apimachinery/pkg/util/json"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/cli/inspect"
)

// key is an object's subject tokens.
type key struct{ source, namespace, name string }

// entry is all that is kept of an object.
type entry struct {
	namespace, name string
	version         *Version
}

func (e entry) key(source string) key {
	return key{source, event.Escape(e.namespace), event.Escape(e.name)}
}

// Version is one state of an object. Nil is an object that is not there.
type Version struct {
	UID             string `json:"uid"`
	ResourceVersion string `json:"resourceVersion"`
	// content is a hash of the shaped object, where skipUnchanged lets resourceVersions differ.
	content string
}

func versionOf(o *inspect.Object, byContent bool) *Version {
	if o == nil {
		return nil
	}
	v := &Version{UID: o.Ref.UID, ResourceVersion: o.Ref.ResourceVersion}
	if byContent {
		v.content = contentHash(o.Body)
	}
	return v
}

func same(a, b *Version) bool {
	if a == nil || b == nil {
		return a == b
	}
	return a.UID == b.UID && (a.ResourceVersion == b.ResourceVersion || a.content != "" && a.content == b.content)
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

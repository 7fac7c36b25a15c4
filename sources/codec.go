package sources

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"strings"
	"unsafe"

	"github.com/tidwall/gjson"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// No error here quotes a response: it could hold a Secret.
var (
	errNotJSON   = errors.New("the response is not valid JSON")
	errNotAList  = errors.New("the response is not a list")
	errNoVersion = errors.New("the list has no resourceVersion, so this resource cannot be followed; leave it out of the config")
)

// codec replaces the dynamic client's decoding into maps. It reads the few
// fields that a feed needs and leaves each object as the bytes that came.
type codec struct{}

// item is an object, or a bookmark, as it came.
type item struct {
	namespace, name, uid, version string
	raw                           []byte
}

func (*item) GetObjectKind() schema.ObjectKind { return schema.EmptyObjectKind }

// validate returns an error unless the object has what a feed needs to follow it.
func (i *item) validate() error {
	if i.name == "" || i.version == "" {
		return errIncomplete
	}
	return nil
}

func (i *item) DeepCopyObject() runtime.Object { return new(*i) }

func (c codec) SupportedMediaTypes() []runtime.SerializerInfo {
	return []runtime.SerializerInfo{{
		MediaType: "application/json", MediaTypeType: "application", MediaTypeSubType: "json", EncodesAsText: true,
		Serializer:       c,
		StreamSerializer: &runtime.StreamSerializerInfo{EncodesAsText: true, Serializer: c, Framer: framer{}},
	}}
}

func (codec) EncoderForVersion(e runtime.Encoder, _ runtime.GroupVersioner) runtime.Encoder { return e }

func (codec) DecoderToVersion(d runtime.Decoder, _ runtime.GroupVersioner) runtime.Decoder { return d }

func (codec) Identifier() runtime.Identifier { return "kubewake" }

func (codec) Encode(runtime.Object, io.Writer) error { return errors.New("sources only read") }

func (codec) Decode(data []byte, _ *schema.GroupVersionKind, into runtime.Object) (runtime.Object, *schema.GroupVersionKind, error) {
	var err error
	switch target := into.(type) {
	case *metav1.WatchEvent:
		decodeWatchEvent(data, target)
	case *unstructured.UnstructuredList:
		if err = decodePage(data, target); err != nil {
			if status := decodeStatus(data); status != nil {
				return status, nil, nil
			}
		}
	default: // a watch event's object, or the body of an error
		object := decodeItem(view(data))
		into = &object
		if object.name == "" {
			if status := decodeStatus(data); status != nil {
				into = status
			}
		}
	}
	return into, nil, err
}

// decodeWatchEvent reads a frame of the [framer]. The caller reuses it, so what is kept is copied.
func decodeWatchEvent(frame []byte, into *metav1.WatchEvent) {
	end := bytes.LastIndexByte(frame, '\n')
	into.Object.Raw, into.Type = bytes.Clone(frame[:end]), string(frame[end+1:])
}

// decodePage reads the version and the continue token of a list whose items the transport has taken.
func decodePage(data []byte, into *unstructured.UnstructuredList) error {
	list := gjson.ParseBytes(data)
	items := list.Get("items")
	if !items.IsArray() && (items.Type != gjson.Null || !strings.HasSuffix(list.Get("kind").Str, "List")) {
		return errNotAList
	}
	// Items that nobody visited must not pass for an empty list.
	for key, value := range list.ForEach {
		if key.Str == "items" && len(value.Array()) > 0 {
			return errNotAList
		}
	}
	into.SetResourceVersion(list.Get("metadata.resourceVersion").Str)
	into.SetContinue(list.Get("metadata.continue").Str)
	if into.GetResourceVersion() == "" {
		return errNoVersion
	}
	return nil
}

// checkDecoded refuses a list that decodePage did not fill, as when the response was a Status that says "Success".
func checkDecoded(list *unstructured.UnstructuredList) error {
	if list.GetResourceVersion() == "" {
		return errNotAList
	}
	return nil
}

func decodeItem(object string) item {
	i := item{raw: unsafe.Slice(unsafe.StringData(object), len(object))} // the same bytes, which are only read
	// gjson first looks for the end of the metadata. Most of that is managedFields, which in a built-in kind comes last.
	if head, _, cut := strings.Cut(object, `,"managedFields":`); !i.identify(head) && cut {
		i.identify(object)
	}
	return i
}

// identify reads the item's fields from an object or the start of one, and reports whether all were there.
func (i *item) identify(object string) bool {
	found := 0
	gjson.Get(object, "metadata").ForEach(func(key, value gjson.Result) bool {
		switch key.Str {
		case "namespace":
			i.namespace = value.Str
		case "name":
			i.name = value.Str
		case "uid":
			i.uid = value.Str
		case "resourceVersion":
			i.version = strings.Clone(value.Str) // it may become the position, and must not pin the response
		default:
			return true
		}
		found++
		return found < 4
	})
	return found == 4
}

func decodeStatus(data []byte) *metav1.Status {
	if gjson.GetBytes(data, "kind").Str != "Status" {
		return nil
	}
	var status metav1.Status
	if json.Unmarshal(data, &status) != nil {
		return nil
	}
	return &status
}

// endsInitialEvents reports whether a bookmark closes a streaming list.
func (i *item) endsInitialEvents() bool {
	return gjson.GetBytes(i.raw, "metadata.annotations").Map()[metav1.InitialEventsAnnotationKey].Str == "true"
}

func view(data []byte) string {
	return unsafe.String(unsafe.SliceData(data), len(data)) // Not kept past a change of data.
}

package serve

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/munnerz/goautoneg"
	"github.com/tidwall/gjson"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/kubewake/kubewake/internal/serve/store"
)

const mediaJSON = "application/json"

// form is what a client wants of each object.
type form string

const (
	whole    form = ""
	metadata form = "PartialObjectMetadata"
	table    form = "Table"
)

// encoder writes objects as JSON, in the form that a request asked for.
type encoder struct {
	resource *resource
	form     form
	// metaVersion is the apiVersion of every form but whole.
	metaVersion string
	include     metav1.IncludeObjectPolicy
	// at is the moment from which ages count, or zero for now.
	at time.Time
}

// accepted returns the clauses of a request's Accept header that JSON meets, best first.
func accepted(r *http.Request) []goautoneg.Accept {
	return slices.DeleteFunc(goautoneg.ParseAccept(cmp.Or(r.Header.Get("Accept"), "*/*")), func(a goautoneg.Accept) bool {
		return !slices.Contains([]string{mediaJSON, "application/*", "*/*"}, a.Type+"/"+a.SubType)
	})
}

func notAcceptable(message string) error {
	return failure(http.StatusNotAcceptable, metav1.StatusReasonNotAcceptable, message)
}

func negotiate(r *request, res *resource, isList bool) (encoder, error) {
	e := encoder{resource: res, include: cmp.Or(metav1.IncludeObjectPolicy(r.URL.Query().Get("includeObject")), metav1.IncludeMetadata)}
	if r.moment != nil {
		e.at = r.moment.at
	}
	for _, clause := range accepted(r.Request) {
		as, version := clause.Params["as"], clause.Params["v"]
		if as == "" {
			return e, nil
		}
		if clause.Params["g"] != metav1.GroupName || version != "v1" && version != "v1beta1" {
			continue
		}
		e.metaVersion = metav1.GroupName + "/" + version
		switch as {
		case string(table):
			e.form = table
			if !slices.Contains([]metav1.IncludeObjectPolicy{metav1.IncludeNone, metav1.IncludeMetadata, metav1.IncludeObject}, e.include) {
				return e, apierrors.NewBadRequest(fmt.Sprintf("includeObject is %q: use None, Metadata or Object", e.include))
			}
			return e, nil
		case string(metadata), string(metadata) + "List":
			e.form = metadata
			if isList == (as == string(metadata)) {
				return e, notAcceptable("ask for PartialObjectMetadataList in a list, and for PartialObjectMetadata in a get or a watch")
			}
			return e, nil
		}
	}
	return e, notAcceptable("only the following media types are accepted: " + mediaJSON)
}

// format tells apart the encoders of one resource that write different bytes.
func (e encoder) format() string { return string(e.form) + e.metaVersion + string(e.include) }

// marshal is for types that cannot fail.
func marshal[T any](value T) []byte {
	data, _ := json.Marshal(value)
	return data
}

// object lends use one object by itself. In a watch, only the first table has the columns.
func (e encoder) object(o *store.Object, withColumns bool, use func(data []byte)) {
	o.Unpack(func(data []byte) {
		if data = e.item(data); e.form == table {
			data = slices.Concat(e.tableStart(metav1.ListMeta{ResourceVersion: o.Version}, withColumns), data, []byte("]}"))
		}
		use(data)
	})
}

// item returns an object's JSON as a list has it.
func (e encoder) item(object []byte) []byte {
	switch e.form {
	case metadata:
		return e.partial(object)
	case table:
		return e.row(object)
	default:
		return object
	}
}

func (e encoder) partial(object []byte) []byte {
	meta := "{}"
	if found := gjson.GetBytes(object, "metadata"); found.IsObject() {
		meta = found.Raw
	}
	return fmt.Appendf(nil, `{"kind":"PartialObjectMetadata","apiVersion":%q,"metadata":%s}`, e.metaVersion, meta)
}

func (e encoder) tableStart(meta metav1.ListMeta, withColumns bool) []byte {
	var definitions []metav1.TableColumnDefinition
	if withColumns {
		definitions = e.resource.table.Definitions
	}
	return fmt.Appendf(nil, `{"kind":"Table","apiVersion":%q,"metadata":%s,"columnDefinitions":%s,"rows":[`, e.metaVersion, marshal(meta), marshal(definitions))
}

func (e encoder) row(object []byte) []byte {
	row := e.resource.table.Row(object, cmp.Or(e.at, time.Now()))
	switch e.include {
	case metav1.IncludeObject:
		row.Object = runtime.RawExtension{Raw: object}
	case metav1.IncludeMetadata:
		row.Object = runtime.RawExtension{Raw: e.partial(object)}
	case metav1.IncludeNone:
	}
	return marshal(row)
}

func (e encoder) typeMeta() metav1.TypeMeta {
	if e.form == whole {
		return metav1.TypeMeta{Kind: e.resource.Kind, APIVersion: e.resource.id.GroupVersion().String()}
	}
	return metav1.TypeMeta{Kind: string(e.form), APIVersion: e.metaVersion}
}

func (e encoder) list(out *output, meta metav1.ListMeta, objects []*store.Object) {
	if kind := e.typeMeta(); e.form == table {
		out.write(e.tableStart(meta, true))
	} else {
		out.write(fmt.Appendf(nil, `{"kind":%s,"apiVersion":%s,"metadata":%s,"items":[`, marshal(kind.Kind+"List"), marshal(kind.APIVersion), marshal(meta)))
	}
	for i := 0; i < len(objects) && out.err == nil; i++ {
		if i > 0 {
			out.write(nil, ",")
		}
		objects[i].Unpack(func(data []byte) { out.write(e.item(data)) })
	}
	out.write(nil, "]}\n")
}

// bookmark returns a bookmark's object. The one that ends a watch's initial events says so.
func (e encoder) bookmark(version string, endsInitial bool) []byte {
	if e.form == table {
		return append(e.tableStart(metav1.ListMeta{ResourceVersion: version}, false), "]}"...)
	}
	object := metav1.PartialObjectMetadata{TypeMeta: e.typeMeta(), ObjectMeta: metav1.ObjectMeta{ResourceVersion: version}}
	if endsInitial {
		object.Annotations = map[string]string{metav1.InitialEventsAnnotationKey: "true"}
	}
	return marshal(object)
}

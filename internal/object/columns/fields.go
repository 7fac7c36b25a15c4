package columns

import (
	"fmt"
	"strings"

	"github.com/tidwall/gjson"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/kubewake/kubewake/event"
)

// FieldSelector is a field selector for one resource. The zero value matches everything. It is safe for concurrent use.
type FieldSelector struct {
	terms fields.Requirements
	read  fieldSet
}

// Select binds a parsed selector to a described source. For a field that the API server does
// not offer for the resource, the error is that server's own: a *StatusError with code 400.
func Select(d event.Description, selector fields.Selector) (FieldSelector, error) {
	if selector == nil {
		return FieldSelector{}, nil
	}
	offered, refusal := fieldsOf(d)
	for _, r := range selector.Requirements() {
		if offered[r.Field] == nil {
			return FieldSelector{}, apierrors.NewBadRequest(fmt.Sprintf(refusal, r.Field))
		}
	}
	return FieldSelector{selector.Requirements(), offered}, nil
}

// Empty reports whether the selector matches without a look at the object.
func (s FieldSelector) Empty() bool { return len(s.terms) == 0 }

// Matches reports whether an object's JSON meets every term.
func (s FieldSelector) Matches(body []byte) bool {
	if s.Empty() {
		return true
	}
	o := &object{unparsed: body}
	for _, t := range s.terms {
		if (s.read[t.Field](o) == t.Value) == (t.Operator == selection.NotEquals) {
			return false
		}
	}
	return true
}

// fieldSet has the reader of each field, by the field's name in a selector.
type fieldSet map[string]func(*object) string

// add offers fields that are named by their paths.
func (f fieldSet) add(paths ...string) {
	for _, path := range paths {
		f[path] = stringAt(path)
	}
}

// fieldsOf returns a resource's fields, and the format of the message that refuses any other.
func fieldsOf(d event.Description) (f fieldSet, refusal string) {
	f, refusal = fieldSet{}, "field label not supported: %s"
	f.add("metadata.name")
	if d.Namespaced {
		f.add("metadata.namespace")
	}
	switch strings.TrimPrefix(d.Group+"/"+d.Resource, "/") {
	case "pods":
		f.add("spec.nodeName", "spec.restartPolicy", "spec.schedulerName", "spec.serviceAccountName", "status.phase", "status.nominatedNodeName")
		f["spec.host"] = f["spec.nodeName"]
		f["spec.hostNetwork"] = stringOr("spec.hostNetwork", "false")
		f["status.podIP"] = podIP
		f["status.podIPs"] = blank
	case "nodes":
		f["spec.unschedulable"] = stringOr("spec.unschedulable", "false")
	case "namespaces":
		f.add("status.phase")
	case "secrets":
		f.add("type")
	case "services":
		f.add("spec.clusterIP", "spec.type")
	case "replicationcontrollers":
		f["status.replicas"] = stringOr("status.replicas", "0")
	case "events":
		f.addEvent(coreEvent)
		f["source"] = coreEvent.component
	case "events.k8s.io/events":
		f.addEvent(groupEvent)
	case "batch/jobs":
		f["status.successful"] = stringOr("status.succeeded", "0")
		refusal = "field label %q not supported for Job"
	case "certificates.k8s.io/certificatesigningrequests", "certificates.k8s.io/clustertrustbundles":
		f.add("spec.signerName")
	case "certificates.k8s.io/podcertificaterequests":
		f.add("spec.signerName", "spec.podName", "spec.nodeName")
		delete(f, "metadata.namespace")
	case "resource.k8s.io/resourceslices":
		f.add("spec.nodeName", "spec.driver", "spec.pool.name")
		refusal = "field label not supported for resource.k8s.io/" + d.Version + ", Kind=ResourceSlice: %s"
	default:
		if builtIn(d.Group) {
			f.add("metadata.namespace")
			return f, `%q is not a known field selector: only "metadata.name", "metadata.namespace"`
		}
		for _, path := range d.SelectableFields {
			f.addCustom(strings.TrimPrefix(path, "."))
		}
	}
	return f, refusal
}

// blank reads a field that the server accepts, but never gives a value.
func blank(*object) string { return "" }

func (f fieldSet) addEvent(k eventKeys) {
	f.add("reason", "type", k.reporter)
	for _, key := range []string{"kind", "namespace", "name", "uid", "apiVersion", "resourceVersion", "fieldPath"} {
		f.add(k.subject + "." + key)
	}
}

// addCustom offers a CRD's field, whose keys may hold what gjson would take for its own syntax.
func (f fieldSet) addCustom(field string) {
	keys := strings.Split(field, ".")
	for i, key := range keys {
		keys[i] = gjson.Escape(key)
	}
	f[field] = stringAt(strings.Join(keys, "."))
}

// builtIn reports whether the API server itself serves a group. The name cannot tell, as CRDs use k8s.io too.
func builtIn(group string) bool {
	return scheme.Scheme.IsGroupRegistered(group) || group == "apiextensions.k8s.io" || group == "apiregistration.k8s.io"
}

package manifest

import (
	"bytes"
	"cmp"
	"encoding/json"
	"slices"

	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Over returns the whole object that puts o back in place of a live one, or with nil creates it. It is o's manifest
// with all that the cluster has filled into the live one, the UID and the version too. So it equals a live one that needs no write.
// The notes say what cannot go back.
func (o *Object) Over(live json.RawMessage, owners []metav1.OwnerReference) (body json.RawMessage, notes []string, _ error) {
	then := *o
	if was, is := tokenVolume(o.Body), tokenVolume(live); Kind(o.Ref) == "Pod" && was != "" && is != "" {
		// Admission gives each pod's token volume a random name.
		then.Body = bytes.ReplaceAll(o.Body, []byte(was), []byte(is))
	}
	d, err := then.document()
	old, errOld := decode(o.Body)
	if err := cmp.Or(err, errOld); err != nil {
		return nil, nil, err
	}
	// The stream's own record of kubectl's last apply goes with the stream's form, if it has one.
	d.take(old, "metadata", "annotations", lastApplied)
	if live != nil {
		now, err := decode(live)
		bare, errBare := (&Object{Ref: o.Ref, Body: live, StatusIsData: o.StatusIsData}).document()
		if err := cmp.Or(err, errBare); err != nil {
			return nil, nil, err
		}
		graft(d.Object, now.Object, bare.Object)
		d.setFinalizersOver(old.GetFinalizers(), now.GetFinalizers())
		notes = d.keepAllocations(Kind(o.Ref), now)
	}
	d.fill(old, "metadata", "generateName")
	if Kind(o.Ref) == "Service" {
		// Whatever has the old address written down works again, if the address is still free.
		d.fill(old, "spec", "clusterIP")
		d.fill(old, "spec", "clusterIPs")
	}
	if d.SetOwnerReferences(nil); len(owners) > 0 {
		d.SetOwnerReferences(owners)
	}
	body, err = d.encode()
	return body, notes, err
}

func tokenVolume(pod json.RawMessage) string {
	return gjson.GetBytes(pod, `spec.volumes.#(name%"kube-api-access-?????").name`).Raw
}

// graft copies into a manifest the fields that a live object has and its own manifest, bare, lacks.
func graft(into, live, bare map[string]any) {
	for key, value := range live {
		_, written := bare[key]
		_, wanted := into[key]
		if !written && !wanted {
			into[key] = value
			continue
		}
		inner, isMap := value.(map[string]any)
		target, _ := into[key].(map[string]any)
		if !wanted {
			target = map[string]any{}
		}
		if isMap && target != nil {
			innerBare, _ := bare[key].(map[string]any)
			if graft(target, inner, innerBare); len(target) > 0 {
				into[key] = target
			}
		}
	}
}

// setFinalizersOver puts the old finalizers back in their order. Of the server's own, the object keeps those that it has now.
func (d *document) setFinalizersOver(old, live []string) {
	byServer := func(f string) bool { return slices.Contains(serverFinalizers, f) }
	kept := slices.DeleteFunc(old, func(f string) bool { return byServer(f) && !slices.Contains(live, f) })
	for _, f := range live {
		if byServer(f) && !slices.Contains(kept, f) {
			kept = append(kept, f)
		}
	}
	if d.SetFinalizers(nil); len(kept) > 0 {
		d.SetFinalizers(kept)
	}
}

// keepAllocations leaves a live object what it was given since, and cannot give back.
func (d *document) keepAllocations(kind string, live *document) (notes []string) {
	switch kind {
	case "Pod":
		// Admission gives a pod with none those that its ServiceAccount has at that time.
		d.fill(live, "spec", "imagePullSecrets")
	case "Service":
		if _, needed, _ := unstructured.NestedFieldNoCopy(d.Object, "spec", "healthCheckNodePort"); needed {
			d.take(live, "spec", "healthCheckNodePort")
		}
	case "PersistentVolumeClaim":
		d.fill(live, "spec", "volumeName")
		d.fill(live, "spec", "storageClassName")
		return d.keepSize(live, "spec", "resources", "requests", "storage")
	case "PersistentVolume":
		// A volume is never taken from the claim that it has now.
		if was, is := d.claimant(), live.claimant(); was != is && was != "/" && is != "/" {
			notes = append(notes, "it stays with the claim "+is)
		}
		d.take(live, "spec", "claimRef")
		return append(notes, d.keepSize(live, "spec", "capacity", "storage")...)
	}
	return nil
}

func (d *document) claimant() string {
	return d.text("spec", "claimRef", "namespace") + "/" + d.text("spec", "claimRef", "name")
}

func (d *document) keepSize(live *document, path ...string) []string {
	was, errWas := resource.ParseQuantity(d.text(path...))
	is, errIs := resource.ParseQuantity(live.text(path...))
	if errWas != nil || errIs != nil || is.Cmp(was) <= 0 {
		return nil
	}
	d.take(live, path...)
	return []string{"its size stays " + is.String() + ", since storage cannot shrink to " + was.String()}
}

func (d *document) text(path ...string) string {
	text, _, _ := unstructured.NestedString(d.Object, path...)
	return text
}

// take copies a field that another form of the object has.
func (d *document) take(from *document, path ...string) {
	if value, found, _ := unstructured.NestedFieldNoCopy(from.Object, path...); found {
		_ = unstructured.SetNestedField(d.Object, value, path...) // The path leads through maps in both forms.
	}
}

// fill is take for a field that d lacks.
func (d *document) fill(from *document, path ...string) {
	if _, has, _ := unstructured.NestedFieldNoCopy(d.Object, path...); !has {
		d.take(from, path...)
	}
}

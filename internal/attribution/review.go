// Package attribution finds the user behind each change. A validating admission webhook that always allows is told who asks
// for each write. Every replica passes those reviews to all, and the writer joins them to the changes that its watches bring.
//
// A review is only a request: the write may yet be denied, or lose a conflict. But unless a review was lost, that of the write
// which succeeded is among those for the object's last version. So a change has a user if all that fit it are from one.
package attribution

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"strings"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"

	"github.com/kubewake/kubewake/event"
)

// action is what a review asks for.
type action uint8

const (
	// writes creates or updates the object itself, also through a subresource such as status.
	writes action = iota
	scales
	deletes
	// shortens deletes an object that is terminating already, which can only cut its grace period.
	shortens
	// binds and evicts name a pod, and no version of it.
	binds
	evicts
)

// maxGroupBytes bounds the groups of an event's user, since some identity providers give hundreds.
const maxGroupBytes = 8 << 10

// review is all that is kept of a request.
type review struct {
	// Object is a UID, or a [podKey].
	Object string `json:"object"`
	Action action `json:"action,omitempty"`
	// From is the resourceVersion that the request would replace. It is empty for a create.
	From string     `json:"from,omitempty"`
	User event.User `json:"user"`
	// Form is that of a write. Number is a scale's replicas, or the grace period that a delete could shorten. Node is a binding's.
	Form   form   `json:"form,omitzero"`
	Number int64  `json:"number,omitempty"`
	Node   string `json:"node,omitempty"`
}

func podKey(namespace, name string) string { return namespace + "/" + name }

// form stands for an object's content, but for its resourceVersion. The hashes are keyed, so that a Secret cannot be guessed from them.
type form struct {
	APIVersion string `json:"apiVersion"`
	Metadata   uint64 `json:"metadata"`
	Rest       uint64 `json:"rest"`
}

// formOf hashes bytes. That works because the API server encodes an object in the same way for a review and for a watch.
func formOf(key []byte, object gjson.Result) (f form) {
	metadata, rest := hmac.New(sha256.New, key), hmac.New(sha256.New, key)
	for name, value := range object.ForEach {
		switch name.Str {
		case "kind":
		case "apiVersion":
			f.APIVersion = strings.Clone(value.Str)
		case "metadata":
			for name, value := range value.ForEach {
				if name.Str != "resourceVersion" {
					fmt.Fprint(metadata, name.Raw, value.Raw)
				}
			}
		default:
			fmt.Fprint(rest, name.Raw, value.Raw)
		}
	}
	f.Metadata, f.Rest = binary.BigEndian.Uint64(metadata.Sum(nil)), binary.BigEndian.Uint64(rest.Sum(nil))
	return f
}

// request is the part of an AdmissionReview that matters. Its objects are not decoded.
type request struct {
	UID         string         `json:"uid"`
	SubResource string         `json:"subResource"`
	Namespace   string         `json:"namespace"`
	Name        string         `json:"name"`
	Operation   string         `json:"operation"`
	User        userInfo       `json:"userInfo"`
	DryRun      bool           `json:"dryRun"`
	Object      jsontext.Value `json:"object"`
	OldObject   jsontext.Value `json:"oldObject"`
}

type userInfo struct {
	Name   string   `json:"username"`
	Groups []string `json:"groups"`
}

// parseRequest gives no cause, since a decoder's error can quote the body.
func parseRequest(body []byte) (request, bool) {
	var envelope struct {
		Request request `json:"request"`
	}
	err := jsonv2.Unmarshal(body, &envelope, jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
	return envelope.Request, err == nil && envelope.Request.UID != ""
}

// review returns nil for a request that can change nothing.
func (q request) review(key []byte) *review {
	object, old := gjson.ParseBytes(q.Object), gjson.ParseBytes(q.OldObject)
	was := old.Get("metadata")
	r := &review{Object: was.Get("uid").Str, From: was.Get("resourceVersion").Str, User: q.User.user()}
	switch {
	case q.DryRun || q.SubResource == "eviction" && object.Get("deleteOptions.dryRun.0").Exists():
		return nil
	case q.Operation == "DELETE" && was.Get("deletionTimestamp").Str != "":
		r.Action, r.Number = shortens, was.Get("deletionGracePeriodSeconds").Int()
	case q.Operation == "DELETE":
		r.Action = deletes
	case q.SubResource == "eviction":
		r.Action, r.Object = evicts, podKey(q.Namespace, q.Name)
	case q.SubResource == "binding":
		r.Action, r.Object, r.Node = binds, podKey(q.Namespace, q.Name), object.Get("target.name").Str
	case q.SubResource == "scale":
		if r.Action, r.Number = scales, object.Get("spec.replicas").Int(); r.Number == old.Get("spec.replicas").Int() {
			return nil
		}
	default:
		if r.Object, r.Form = object.Get("metadata.uid").Str, formOf(key, object); r.Form == formOf(key, old) {
			return nil
		}
	}
	if r.Object == "" {
		return nil
	}
	return r
}

func (u userInfo) user() event.User {
	user, room := event.User{Name: u.Name, Groups: []string{}}, maxGroupBytes
	for _, group := range u.Groups {
		if room -= len(group) + len(`"",`); room >= 0 {
			user.Groups = append(user.Groups, group)
		}
	}
	return user
}

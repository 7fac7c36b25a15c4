package serve

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"unicode"

	utilnet "k8s.io/apimachinery/pkg/util/net"

	"github.com/kubewake/kubewake/internal/state"
)

// configWarnings says what the config leaves out of a namespace's objects, or with none out of all. A discreet one names no selector, which may name other namespaces.
func (r *resource) configWarnings(namespace string, discreet bool) (texts []string) {
	var leftOut []string
	for _, src := range r.sources {
		if !src.covers(namespace) {
			continue
		}
		if len(src.Cut) > 0 {
			texts = append(texts, fmt.Sprintf("objects are cut by %s in the source %s: the API server refuses them, but --force deletes the live ones first", strings.Join(src.Cut, " and "), src.name))
		}
		limits := src.limits(namespace)
		if len(limits) == 0 {
			return texts
		}
		if discreet {
			limits = []string{"only some of them"}
		}
		leftOut = append(leftOut, fmt.Sprintf("objects are left out: the source %s has %s", src.name, strings.Join(limits, ", and ")))
	}
	return append(texts, leftOut...)
}

// warnings words the problems that concern the request's namespace.
func (r *reading) warnings(problems []state.Problem) (texts []string) {
	leads := map[state.Severity]string{state.Unsettled: "this may be incomplete: ", state.Stale: "this may be out of date: ", state.Incomplete: "this is incomplete: "}
	for _, p := range problems {
		if r.caller.Restricted() {
			p = p.Discreet()
		}
		if namespace := r.query.Namespace; namespace == "" || p.Feed.Namespace == "" || p.Feed.Namespace == namespace {
			texts = append(texts, leads[p.Severity()]+p.Error())
		}
	}
	return texts
}

// warn adds Warning headers. Their number and size are bounded, since a thousand feeds can fail at once.
func warn(w http.ResponseWriter, texts ...string) {
	const most, longest = 8, 400
	if len(texts) > most {
		texts = append(slices.Clip(texts[:most]), fmt.Sprintf("and %d more such warnings", len(texts)-most))
	}
	for _, text := range texts {
		text = strings.Map(func(r rune) rune {
			if !unicode.IsPrint(r) {
				return ' '
			}
			return r
		}, fmt.Sprintf("kubewake: %.*s", longest, text))
		header, _ := utilnet.NewWarningHeader(299, "", text) // It refuses only what is not printable.
		w.Header().Add("Warning", header)
	}
}

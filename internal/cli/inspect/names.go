package inspect

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/kubewake/kubewake/event"
)

// Sources returns the tokens of the stream's sources, sorted. Closed ones count while the stream holds them.
func (s *Stream) Sources(ctx context.Context) ([]string, error) {
	var tokens []string
	for _, name := range []string{event.TokenCheckpoint, event.TokenResync} {
		subjects, err := s.subjects(ctx, s.subject("*", "*", name))
		if err != nil {
			return nil, err
		}
		for _, subject := range subjects {
			tokens = append(tokens, subject.Source)
		}
	}
	slices.Sort(tokens)
	return slices.Compact(tokens), nil
}

// Source returns the token of the source that a user means. No name gives no token, which means all sources.
// Tokens in more count as well as the stream's.
func (s *Stream) Source(ctx context.Context, typed string, more ...string) (string, error) {
	if typed == "" {
		return "", nil
	}
	tokens, err := s.Sources(ctx)
	if err != nil {
		return "", err
	}
	tokens = slices.Compact(slices.Sorted(slices.Values(append(tokens, more...))))
	switch found := match(typed, tokens); len(found) {
	case 1:
		return found[0], nil
	case 0:
		return "", s.unknownSource(ctx, typed, tokens)
	default:
		return "", fmt.Errorf("%q can mean several sources; name one of %s", typed, list(Names(found)))
	}
}

func (s *Stream) unknownSource(ctx context.Context, typed string, tokens []string) error {
	writer, err := s.lastWriter(ctx)
	if err != nil {
		return err
	}
	for _, w := range writer.Waiting {
		if w.Name == typed || len(match(typed, []string{event.Escape(w.Resource)})) > 0 {
			return fmt.Errorf("source %q has no feed yet: %s", typed, w.Reason)
		}
	}
	if len(tokens) == 0 {
		return fmt.Errorf("stream %s has no source %q, and no other yet", s.name, typed)
	}
	return fmt.Errorf("stream %s has no source %q; it has %s", s.name, typed, list(Names(tokens)))
}

// Name spells a subject token as users do.
func Name(token string) string {
	if name, ok := event.Unescape(token); ok {
		return name
	}
	return token
}

// Names is [Name] for each token.
func Names(tokens []string) []string {
	names := make([]string, len(tokens))
	for i, token := range tokens {
		names[i] = Name(token)
	}
	return names
}

// namespaceOf returns a feed's namespace, or "" if its scope is all of them.
func namespaceOf(scope string) string {
	if scope == event.TokenAll {
		return ""
	}
	return Name(scope)
}

// FeedName is "source", or "source in namespace".
func FeedName(source, namespace string) string {
	if namespace == "" {
		return source
	}
	return source + " in " + namespace
}

// shortNames are those of the built-in resources. Those of custom ones are known only to a cluster.
var shortNames = map[string]string{
	"cj": "cronjobs", "cm": "configmaps", "crd": "customresourcedefinitions", "crds": "customresourcedefinitions",
	"csr": "certificatesigningrequests", "deploy": "deployments", "ds": "daemonsets", "ep": "endpoints", "ev": "events",
	"hpa": "horizontalpodautoscalers", "ing": "ingresses", "ip": "ipaddresses", "limits": "limitranges",
	"netpol": "networkpolicies", "no": "nodes", "ns": "namespaces", "pc": "priorityclasses", "pdb": "poddisruptionbudgets",
	"po": "pods", "pv": "persistentvolumes", "pvc": "persistentvolumeclaims", "quota": "resourcequotas",
	"rc": "replicationcontrollers", "rs": "replicasets", "sa": "serviceaccounts", "sc": "storageclasses",
	"sts": "statefulsets", "svc": "services", "vac": "volumeattributesclasses",
}

var apiVersion = regexp.MustCompile(`^v\d+((alpha|beta)\d+)?$`)

// match returns the tokens that typed can mean. An exact name wins, then the core group, as in kubectl.
func match(typed string, tokens []string) []string {
	for _, exact := range []string{typed, event.Escape(typed)} {
		if slices.Contains(tokens, exact) {
			return []string{exact}
		}
	}
	resource, group := splitResource(strings.ToLower(typed))
	plurals := []string{resource, shortNames[resource], resource + "s", resource + "es", strings.TrimSuffix(resource, "y") + "ies"}
	var found []string
	for _, token := range tokens {
		plural, itsGroup, _ := strings.Cut(Name(token), ".")
		if !slices.Contains(plurals, plural) {
			continue
		}
		if itsGroup == group {
			return []string{token}
		}
		if group == "" || strings.HasPrefix(itsGroup, group+".") {
			found = append(found, token)
		}
	}
	return found
}

// splitResource reads resource[.version][.group] and [group/]version/resource.
func splitResource(typed string) (resource, group string) {
	switch path := strings.Split(typed, "/"); {
	case len(path) == 3 && apiVersion.MatchString(path[1]):
		return path[2], path[0]
	case len(path) == 2 && apiVersion.MatchString(path[0]):
		return path[1], ""
	}
	resource, group, _ = strings.Cut(typed, ".")
	if version, rest, _ := strings.Cut(group, "."); apiVersion.MatchString(version) {
		group = rest
	}
	return resource, group
}

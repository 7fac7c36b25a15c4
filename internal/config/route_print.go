package config

import (
	"maps"
	"net/url"
	"slices"

	"go.yaml.in/yaml/v3"
)

// putRoutes adds the routes, if there are any, with each URL cut to its host and no header's value.
func putRoutes(top *yaml.Node, routes []Route) {
	list := &yaml.Node{Kind: yaml.SequenceNode}
	for _, r := range routes {
		list.Content = append(list.Content, r.node())
	}
	if len(routes) > 0 {
		put(top, "routes", list)
	}
}

func (r Route) node() *yaml.Node {
	n := &yaml.Node{Kind: yaml.MappingNode}
	text := func(key, value string) {
		if value != "" {
			put(n, key, nodeOf(value))
		}
	}
	words := func(key string, values []string) {
		if len(values) > 0 {
			put(n, key, nodeOf(values))
		}
	}
	text("name", r.Name)
	words("sources", r.Sources)
	words("namespaces", r.Namespaces)
	words("clusters", r.Clusters)
	words("types", r.Types)
	text("when", r.When)
	if r.Throttle.For > 0 {
		text("throttle.for", r.Throttle.For.String())
		text("throttle.by", r.Throttle.By)
	}
	kind, address := r.Destination()
	if u, err := url.Parse(address.URL); err == nil && address.URL != "" {
		text(kind+".url", u.Scheme+"://"+u.Host+"/"+hidden)
	}
	text(kind+".urlFile", address.URLFile)
	switch w := r.Webhook; {
	case r.Slack != nil:
		text("slack.text", r.Slack.Text)
	case r.Postgres != nil:
		text("postgres.table", r.Postgres.Table)
	default:
		text("webhook.secretFile", w.SecretFile)
		text("webhook.tokenFile", w.TokenFile)
		text("webhook.caFile", w.CAFile)
		text("webhook.timeout", w.Timeout.String())
		text("webhook.rate", w.Rate.String())
		headers := &yaml.Node{Kind: yaml.MappingNode}
		for _, name := range slices.Sorted(maps.Keys(w.Headers)) {
			headers.Content = append(headers.Content, nodeOf(name), nodeOf(hidden))
		}
		if len(w.Headers) > 0 {
			put(n, "webhook.headers", headers)
		}
		var body yaml.Node
		if w.Body != "" && yaml.Unmarshal([]byte(w.Body), &body) == nil {
			put(n, "webhook.body", body.Content[0])
		}
	}
	return n
}

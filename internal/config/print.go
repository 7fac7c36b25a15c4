package config

import (
	"io"
	"maps"
	"net/url"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

const hidden = "(hidden)"

// Print writes every setting, and what each source and route sets, as YAML. Credentials are hidden.
func (c *Config) Print(w io.Writer) error {
	safe := *c
	safe.NATS.URL = hideLogins(c.NATS.URL)
	for _, secret := range []*string{&safe.NATS.Token, &safe.NATS.Password} {
		if *secret != "" {
			*secret = hidden
		}
	}
	top := &yaml.Node{Kind: yaml.MappingNode}
	for _, s := range settings {
		put(top, s.key, s.node(&safe))
	}
	if len(c.Sources) > 0 || len(c.Routes) == 0 {
		put(top, "sources", listOf(c.Sources, Source.node))
	}
	putIfSet(top, "routes", listOf(c.Routes, Route.node))

	encoder := yaml.NewEncoder(w)
	encoder.SetIndent(2)
	if err := encoder.Encode(top); err != nil {
		return err
	}
	return encoder.Close()
}

func (s Source) node() *yaml.Node {
	n, plain := &yaml.Node{Kind: yaml.MappingNode}, plainSource("")
	for _, f := range sourceScalars {
		if !f.same(&s, &plain) {
			put(n, f.key, f.node(&s))
		}
	}
	for _, l := range sourceLists {
		putIfSet(n, l.key, nodeOf(*l.field(&s)))
	}
	if s.NamespaceSelector != nil {
		put(n, "namespaceSelector", nodeOf(*s.NamespaceSelector))
	}
	putIfSet(n, "labelSelector", nodeOf(s.LabelSelector))
	putIfSet(n, "fieldSelector", nodeOf(s.FieldSelector))
	return n
}

// node cuts the URL to its host, and hides each header's value.
func (r Route) node() *yaml.Node {
	n := &yaml.Node{Kind: yaml.MappingNode}
	putIfSet(n, "name", nodeOf(r.Name))
	putIfSet(n, "sources", nodeOf(r.Sources))
	putIfSet(n, "namespaces", nodeOf(r.Namespaces))
	putIfSet(n, "clusters", nodeOf(r.Clusters))
	putIfSet(n, "types", nodeOf(r.Types))
	putIfSet(n, "when", nodeOf(r.When))
	if r.Debounce > 0 {
		putIfSet(n, "debounce", nodeOf(r.Debounce))
	}
	if r.Throttle.For > 0 {
		putIfSet(n, "throttle.for", nodeOf(r.Throttle.For))
		putIfSet(n, "throttle.by", nodeOf(r.Throttle.By))
	}
	kind, address := r.Destination()
	if u, err := url.Parse(address.URL); err == nil && address.URL != "" {
		put(n, kind+".url", nodeOf(u.Scheme+"://"+u.Host+"/"+hidden))
	}
	putIfSet(n, kind+".urlFile", nodeOf(address.URLFile))
	switch w := r.Webhook; {
	case r.Slack != nil:
		putIfSet(n, "slack.text", nodeOf(r.Slack.Text))
	case r.Postgres != nil:
		putIfSet(n, "postgres.table", nodeOf(r.Postgres.Table))
	default:
		putIfSet(n, "webhook.secretFile", nodeOf(w.SecretFile))
		putIfSet(n, "webhook.tokenFile", nodeOf(w.TokenFile))
		putIfSet(n, "webhook.caFile", nodeOf(w.CAFile))
		putIfSet(n, "webhook.timeout", nodeOf(w.Timeout))
		putIfSet(n, "webhook.rate", nodeOf(w.Rate.String()))
		headers := &yaml.Node{Kind: yaml.MappingNode}
		for _, name := range slices.Sorted(maps.Keys(w.Headers)) {
			headers.Content = append(headers.Content, nodeOf(name), nodeOf(hidden))
		}
		putIfSet(n, "webhook.headers", headers)
		var body yaml.Node
		if w.Body != "" && yaml.Unmarshal([]byte(w.Body), &body) == nil {
			put(n, "webhook.body", body.Content[0])
		}
	}
	return n
}

func listOf[T Source | Route](entries []T, node func(T) *yaml.Node) *yaml.Node {
	list := &yaml.Node{Kind: yaml.SequenceNode}
	for _, entry := range entries {
		list.Content = append(list.Content, node(entry))
	}
	return list
}

// putIfSet is [put] that leaves out an empty string, list or map.
func putIfSet(n *yaml.Node, key string, value *yaml.Node) {
	if value.Value != "" || len(value.Content) > 0 {
		put(n, key, value)
	}
}

func nodeOf[V any](value V) *yaml.Node {
	var n yaml.Node
	_ = n.Encode(value) // fails only for types that a Config does not have
	return &n
}

// put adds a dotted key to a map. Keys of one inner map must follow each other.
func put(n *yaml.Node, key string, value *yaml.Node) {
	name, rest, inner := strings.Cut(key, ".")
	if !inner {
		n.Content = append(n.Content, nodeOf(name), value)
		return
	}
	if len(n.Content) == 0 || n.Content[len(n.Content)-2].Value != name {
		put(n, name, &yaml.Node{Kind: yaml.MappingNode})
	}
	put(n.Content[len(n.Content)-1], rest, value)
}

func hideLogins(urls string) string {
	addresses := strings.Split(urls, ",")
	for i, address := range addresses {
		if u, err := natsURL(address); err == nil && (u.User != nil || u.RawQuery != "") {
			addresses[i] = u.Scheme + "://" + hidden + "@" + u.Host
		}
	}
	return strings.Join(addresses, ",")
}

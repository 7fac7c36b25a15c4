package config

import (
	"io"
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
	sources := &yaml.Node{Kind: yaml.SequenceNode}
	for _, s := range c.Sources {
		sources.Content = append(sources.Content, s.node())
	}
	if len(c.Sources) > 0 || len(c.Routes) == 0 {
		put(top, "sources", sources)
	}
	putRoutes(top, c.Routes)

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
		if words := *l.field(&s); len(words) > 0 {
			put(n, l.key, nodeOf(words))
		}
	}
	if s.NamespaceSelector != nil {
		put(n, "namespaceSelector", nodeOf(*s.NamespaceSelector))
	}
	for _, selector := range []keyValue{{"labelSelector", s.LabelSelector}, {"fieldSelector", s.FieldSelector}} {
		if selector.value != "" {
			put(n, selector.key, nodeOf(selector.value))
		}
	}
	return n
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

package config

import (
	"net"
	"slices"
	"strings"
)

type keyValue struct{ key, value string }

// checkSettings reports keys outside `sources` that contradict each other.
func checkSettings(c *Config, places map[string]place, r *report) {
	refused := map[string]bool{}
	for _, p := range r.problems {
		refused[p.Key] = true
	}
	// A refused value is unknown here, so a rule that reads one is left for the next run.
	rule := func(broken bool, key, other, message string) {
		if broken && !refused[key] && !refused[other] {
			r.add(places[key], key, "%s", message)
		}
	}
	n := c.NATS
	embedded := n.URL == ""
	rule(!embedded && c.Cluster == "", "nats.url", "cluster",
		"cluster must be set too, so that two clusters never share subjects; add `cluster: prod` or set KUBEWAKE_CLUSTER, or pass --cluster")
	rule(embedded && c.LeaderElection.Enabled, "leaderElection.enabled", "nats.url",
		"each replica would have an embedded server of its own; set nats.url, or turn election off")
	rule(embedded && n.Stream.Replicas > 1, "nats.stream.replicas", "nats.url",
		"the embedded server is a single one; set nats.url to a NATS cluster, or use 1")
	rule(embedded && n.Embedded.Listen == c.HTTP.Listen && !strings.HasSuffix(c.HTTP.Listen, ":0"), "http.listen", "nats.embedded.listen",
		"nats.embedded.listen is the same address; give one of them another port")
	for _, file := range []keyValue{
		{"nats.credsFile", n.CredsFile}, {"nats.nkeyFile", n.NKeyFile}, {"nats.tls.caFile", n.TLS.CAFile}, {"nats.tls.certFile", n.TLS.CertFile},
	} {
		rule(embedded && file.value != "", file.key, "nats.url", "the embedded server takes only a user and password or a token; set nats.url, or remove this")
	}
	rule(embedded && n.TLS.HandshakeFirst, "nats.tls.handshakeFirst", "nats.url", "the embedded server has no TLS; set nats.url, or remove this")
	host, _, _ := net.SplitHostPort(n.Embedded.Listen)
	loopback := strings.EqualFold(host, "localhost") || net.ParseIP(host).IsLoopback()
	rule(embedded && !loopback && len(loginKeys(n)) == 0, "nats.embedded.listen", "nats.url",
		"other machines could read and change the stream; set nats.user and nats.password, or nats.token, or listen on 127.0.0.1")
	rule(c.HTTP.Pprof && c.HTTP.Listen == "", "http.pprof", "http.listen",
		"http.listen is off, so nothing would serve profiles; set an address there")
	rule(n.TLS.CertFile != "" && n.TLS.KeyFile == "", "nats.tls.certFile", "nats.tls.keyFile", "needs its key; set nats.tls.keyFile")
	rule(n.TLS.KeyFile != "" && n.TLS.CertFile == "", "nats.tls.keyFile", "nats.tls.certFile", "needs its certificate; set nats.tls.certFile")
	rule(n.Password != "" && n.User == "", "nats.password", "nats.user", "needs a user; set nats.user")
	rule(n.PasswordFile != "" && n.User == "", "nats.passwordFile", "nats.user", "needs a user; set nats.user")
	rule(n.Password != "" && n.PasswordFile != "", "nats.passwordFile", "nats.password", "nats.password is set too; keep one")

	checkAttribution(c.Attribution, rule)
	if keys := loginKeys(n); len(keys) > 1 {
		rule(true, keys[len(keys)-1], keys[0], join(keys, "and")+" each hold a way to log in; keep one")
	}
}

// loginKeys returns one key for each way to log in that is set.
func loginKeys(n NATS) []string {
	var keys []string
	if slices.ContainsFunc(strings.Split(n.URL, ","), func(address string) bool {
		u, err := natsURL(address)
		return err == nil && u.User != nil
	}) {
		keys = append(keys, "nats.url")
	}
	for _, way := range []keyValue{
		{"nats.credsFile", n.CredsFile}, {"nats.nkeyFile", n.NKeyFile},
		{"nats.token", n.Token}, {"nats.tokenFile", n.TokenFile}, {"nats.user", n.User},
	} {
		if way.value != "" {
			keys = append(keys, way.key)
		}
	}
	return keys
}

package config

import (
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"go.yaml.in/yaml/v3"
)

// scalar is a key of T that holds one value.
type scalar[T any] struct {
	key string
	// initial is the default, as it would be written in the file.
	initial string
	set     func(into *T, text string) error
	same    func(a, b *T) bool
	node    func(*T) *yaml.Node
}

func bind[T any, V comparable](key, initial string, parse func(string) (V, error), field func(*T) *V) scalar[T] {
	return scalar[T]{
		key:     key,
		initial: initial,
		set: func(into *T, text string) (err error) {
			*field(into), err = parse(trim(key, text))
			return err
		},
		same: func(a, b *T) bool { return *field(a) == *field(b) },
		node: func(of *T) *yaml.Node { return nodeOf(*field(of)) },
	}
}

// trim removes the space around a value. A credential may have spaces, and loses only its line break.
func trim(key, text string) string {
	if key == "nats.password" || key == "nats.token" {
		return strings.TrimRight(text, "\r\n")
	}
	return strings.TrimSpace(text)
}

const (
	// DefaultCluster is the name of a cluster that was given none.
	DefaultCluster = "local"
	// maxFeedsLimit is far above what one API server can be asked to serve.
	maxFeedsLimit = 1_000_000
)

// settings are the keys outside `sources`. Tests check the schema and the reference against this table.
var settings = []scalar[Config]{
	bind("cluster", "", optional(ParseToken), func(c *Config) *string { return &c.Cluster }),
	bind("maxFeeds", "5000", parseIntIn(1, maxFeedsLimit), func(c *Config) *int { return &c.MaxFeeds }),

	bind("kubernetes.kubeconfig", "", parsePath, func(c *Config) *string { return &c.Kubernetes.Kubeconfig }),
	bind("kubernetes.context", "", parseText, func(c *Config) *string { return &c.Kubernetes.Context }),
	bind("kubernetes.list", "paged", parseOneOf[ListMode]("paged", "streaming"), func(c *Config) *ListMode { return &c.Kubernetes.List }),

	bind("nats.url", "", parseURLs, func(c *Config) *string { return &c.NATS.URL }),
	bind("nats.subjectPrefix", "k8s", ParseToken, func(c *Config) *string { return &c.NATS.SubjectPrefix }),
	bind("nats.domain", "", parseNATSName, func(c *Config) *string { return &c.NATS.Domain }),
	bind("nats.inboxPrefix", "", optional(parseInboxPrefix), func(c *Config) *string { return &c.NATS.InboxPrefix }),
	bind("nats.credsFile", "", parsePath, func(c *Config) *string { return &c.NATS.CredsFile }),
	bind("nats.nkeyFile", "", parsePath, func(c *Config) *string { return &c.NATS.NKeyFile }),
	bind("nats.token", "", parseText, func(c *Config) *string { return &c.NATS.Token }),
	bind("nats.tokenFile", "", parsePath, func(c *Config) *string { return &c.NATS.TokenFile }),
	bind("nats.user", "", parseText, func(c *Config) *string { return &c.NATS.User }),
	bind("nats.password", "", parseText, func(c *Config) *string { return &c.NATS.Password }),
	bind("nats.passwordFile", "", parsePath, func(c *Config) *string { return &c.NATS.PasswordFile }),
	bind("nats.tls.caFile", "", parsePath, func(c *Config) *string { return &c.NATS.TLS.CAFile }),
	bind("nats.tls.certFile", "", parsePath, func(c *Config) *string { return &c.NATS.TLS.CertFile }),
	bind("nats.tls.keyFile", "", parsePath, func(c *Config) *string { return &c.NATS.TLS.KeyFile }),
	bind("nats.tls.handshakeFirst", "false", parseBool, func(c *Config) *bool { return &c.NATS.TLS.HandshakeFirst }),
	bind("nats.embedded.listen", "127.0.0.1:4222", parseListen, func(c *Config) *string { return &c.NATS.Embedded.Listen }),
	bind("nats.embedded.dir", "./data", parseDir, func(c *Config) *string { return &c.NATS.Embedded.Dir }),
	bind("nats.embedded.size", "0", parseSize, func(c *Config) *int64 { return &c.NATS.Embedded.Size }),
	bind("nats.stream.name", "", parseNATSName, func(c *Config) *string { return &c.NATS.Stream.Name }),
	bind("nats.stream.replicas", "1", parseIntIn(1, 5), func(c *Config) *int { return &c.NATS.Stream.Replicas }),
	bind("nats.stream.maxAge", "24h", parseDuration, func(c *Config) *time.Duration { return &c.NATS.Stream.MaxAge }),
	maxBytes(),
	bind("nats.stream.manage", "true", parseBool, func(c *Config) *bool { return &c.NATS.Stream.Manage }),

	bind("http.listen", "127.0.0.1:8080", optional(parseListen), func(c *Config) *string { return &c.HTTP.Listen }),
	bind("http.pprof", "false", parseBool, func(c *Config) *bool { return &c.HTTP.Pprof }),

	bind("log.level", "info", parseOneOf[string]("debug", "info", "warn", "error"), func(c *Config) *string { return &c.Log.Level }),
	bind("log.format", "text", parseOneOf[string]("text", "json"), func(c *Config) *string { return &c.Log.Format }),

	bind("leaderElection.enabled", "false", parseBool, func(c *Config) *bool { return &c.LeaderElection.Enabled }),
	bind("leaderElection.namespace", "", optional(parseNamespace), func(c *Config) *string { return &c.LeaderElection.Namespace }),
	bind("attribution.listen", "", optional(parseListen), func(c *Config) *string { return &c.Attribution.Listen }),
	bind("attribution.service.namespace", "", optional(parseNamespace), func(c *Config) *string { return &c.Attribution.Service.Namespace }),
	bind("attribution.service.name", "", optional(parseNamespace), func(c *Config) *string { return &c.Attribution.Service.Name }),
	bind("attribution.service.port", "443", parseIntIn(1, 65535), func(c *Config) *int { return &c.Attribution.Service.Port }),
	bind("attribution.url", "", optional(parseWebhookURL), func(c *Config) *string { return &c.Attribution.URL }),
	bind("attribution.certFile", "", parsePath, func(c *Config) *string { return &c.Attribution.CertFile }),
	bind("attribution.keyFile", "", parsePath, func(c *Config) *string { return &c.Attribution.KeyFile }),
	bind("attribution.caFile", "", parsePath, func(c *Config) *string { return &c.Attribution.CAFile }),
	bind("attribution.tokenFile", "", parsePath, func(c *Config) *string { return &c.Attribution.TokenFile }),
	bind("archive.url", "", optional(ParseArchiveURL), func(c *Config) *string { return &c.Archive.URL }),
	bind("archive.keep", "0", parseDuration, func(c *Config) *time.Duration { return &c.Archive.Keep }),
	bind("archive.every", "5m", parseEvery, func(c *Config) *time.Duration { return &c.Archive.Every }),
	bind("archive.endpoint", "", optional(parseOrigin), func(c *Config) *string { return &c.Archive.Endpoint }),
	bind("archive.region", "", parseText, func(c *Config) *string { return &c.Archive.Region }),
	bind("archive.secretData", "false", parseBool, func(c *Config) *bool { return &c.Archive.SecretData }),
	bind("ui.url", "", optional(parsePageURL), func(c *Config) *string { return &c.UI.URL }),
}

// maxBytes takes a size, or auto. It must be set after nats.url.
func maxBytes() scalar[Config] {
	const auto = "auto"
	size := bind("nats.stream.maxBytes", auto, parseSize, func(c *Config) *int64 { return &c.NATS.Stream.MaxBytes })
	s := size
	s.set = func(c *Config, text string) error {
		if !strings.EqualFold(strings.TrimSpace(text), auto) {
			return size.set(c, text)
		}
		if c.NATS.URL == "" {
			c.NATS.Stream.MaxBytes = FitVolume
		}
		return nil
	}
	s.node = func(c *Config) *yaml.Node {
		if c.NATS.Stream.MaxBytes == FitVolume {
			return nodeOf(auto)
		}
		return size.node(c)
	}
	return s
}

func keysOf[T any](scalars []scalar[T], more ...string) []string {
	keys := make([]string, 0, len(scalars)+len(more))
	for _, s := range scalars {
		keys = append(keys, s.key)
	}
	return append(keys, more...)
}

// RestartKeys returns the keys that differ and that a reload cannot apply: all but sources, routes and maxFeeds.
func RestartKeys(running, next *Config) []string {
	var keys []string
	for _, s := range settings {
		if s.key != "maxFeeds" && !s.same(running, next) {
			keys = append(keys, s.key)
		}
	}
	return keys
}

var wordStart = regexp.MustCompile(`([a-z])([A-Z])`)

// envNames returns a key's variables: KUBEWAKE_NATS_STREAM_MAX_AGE, and viper's usual KUBEWAKE_NATS_STREAM_MAXAGE.
func envNames(key string) []string {
	name := "KUBEWAKE_" + strings.ReplaceAll(key, ".", "_")
	withUnderscores := wordStart.ReplaceAllString(name, "${1}_$2")
	return slices.Compact([]string{strings.ToUpper(withUnderscores), strings.ToUpper(name)})
}

// flagNames holds the flag of each key that has one.
var flagNames = map[string]string{
	"cluster":               "cluster",
	"nats.url":              "nats-url",
	"kubernetes.kubeconfig": "kubeconfig",
	"kubernetes.context":    "context",
}

// AddFlags defines the flags that override keys. Pass the parsed set as [Input.Flags].
func AddFlags(flags *pflag.FlagSet) {
	flags.String(flagNames["cluster"], "", "the cluster's `NAME` in subjects and in its stream's name")
	flags.String(flagNames["nats.url"], "", "reach NATS at `URL`")
	flags.String(contextFlag, "", "reach NATS and log in as the nats CLI's context `NAME` says")
	flags.String(flagNames["kubernetes.kubeconfig"], "", "reach the cluster through the kubeconfig in `FILE`")
	flags.String(flagNames["kubernetes.context"], "", "use the kubeconfig's context `NAME`")
}

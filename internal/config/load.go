package config

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	"github.com/spf13/viper"
	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/kubewake/kubewake/internal/config/yamlfile"
)

const (
	// DefaultPath is the file that commands read unless told otherwise.
	DefaultPath = "config.yaml"
	// MaxFileSize is the largest config file, in bytes. It is what a ConfigMap holds.
	MaxFileSize = 1 << 20
)

// Input is what the command line says about the configuration.
type Input struct {
	// Path is the file. Empty means [DefaultPath].
	Path string
	// PathGiven is set if the user named the file, which must then exist.
	PathGiven bool
	// Resources, if there are any, replace the file's sources.
	Resources []string
	// NeedSources makes it an error to have neither Resources nor a file with `sources`.
	NeedSources bool
	// NeedRoutes makes it an error to have no file with `routes`.
	NeedRoutes bool
	// RoutesSuffice lets a file with routes do without sources, and without cluster if it names its stream, as for a hub.
	RoutesSuffice bool
	// Reading is for a command that only reads the stream. Only cluster, nats and archive are checked, so that it
	// works beside a file whose reload was rejected, or another program's. It gets no sources.
	Reading bool
	// EveryCluster is for a command that reads all of a hub, and so needs no cluster.
	EveryCluster bool
	// Flags, if set, holds the flags of [AddFlags].
	Flags *pflag.FlagSet
}

// Load layers the defaults, the file, the environment and the flags, and checks
// the result. It reaches no server. Its error is always an [*Error].
func Load(in Input) (*Config, error) {
	doc := &document{path: cmp.Or(in.Path, DefaultPath)}
	needSources := in.NeedSources && len(in.Resources) == 0
	file, ok := doc.read(in.PathGiven || needSources || in.NeedRoutes)
	switch {
	case in.Reading && doc.notOurs && !in.PathGiven:
		doc.problems = nil
	case in.Reading && !ok:
		return nil, doc.readerErr()
	case !ok:
		return nil, doc.err()
	}

	c := &Config{}
	places := layer(c, doc, file, in.Flags)
	_, hasSources := file["sources"]
	_, hasRoutes := file["routes"]
	hasRoutes = hasRoutes || c.Archive.URL != "" // `deliver` writes that too
	onlyRoutes := in.RoutesSuffice && hasRoutes && !hasSources
	if in.EveryCluster || onlyRoutes && c.NATS.Stream.Name != "" {
		c.Cluster = cmp.Or(c.Cluster, DefaultCluster)
	}
	checkSettings(c, places, &doc.report)
	c.Cluster = cmp.Or(c.Cluster, DefaultCluster)
	c.NATS.Stream.Name = cmp.Or(c.NATS.Stream.Name, "KUBEWAKE_"+c.Cluster)
	if in.Reading {
		if err := doc.readerErr(); err != nil {
			return nil, err
		}
		return c, nil
	}

	if p, ok := file["sources"]; ok && !isNull(p.value) {
		c.Sources = doc.sources(p.value)
	} else if needSources && !onlyRoutes {
		doc.add(place{origin: doc.path}, "sources", "is missing or empty; say what to publish, as in `sources: [{resource: pods}]`")
	}
	c.Routes = doc.routes(file["routes"], c.Sources)
	for _, route := range c.Routes {
		if route.Slack != nil {
			route.Slack.Page = c.UI.URL
		}
	}
	if in.NeedRoutes && !hasRoutes {
		doc.add(place{origin: doc.path}, "routes", "is missing; say where to deliver, as in `routes: [{name: all, slack: {urlFile: slack-url}}]`")
	}
	if len(in.Resources) > 0 {
		c.Sources = sourcesFromArguments(in.Resources, &doc.report)
	}
	if err := doc.err(); err != nil {
		return nil, err
	}
	return c, nil
}

// readerErr returns the problems that keep a command from finding the stream, with the way around the file.
func (d *document) readerErr() error {
	d.problems = slices.DeleteFunc(d.problems, func(p Problem) bool {
		top, _, _ := strings.Cut(p.Key, ".")
		return top != "" && top != "cluster" && top != "nats" && top != "archive"
	})
	if last := len(d.problems) - 1; last >= 0 && d.problems[last].Origin == d.path && d.problems[last].Line > 0 {
		d.problems[last].Message += " (to ignore the file, pass --config " + os.DevNull + " with --cluster and --nats-url)"
	}
	return d.err()
}

// read returns the file's entries by key. It returns false if nothing more can be checked.
func (d *document) read(required bool) (map[string]pair, bool) {
	whole := place{origin: d.path}
	data, err := ReadFile(d.path)
	switch {
	case errors.Is(err, fs.ErrNotExist) && !required:
		return nil, true
	case errors.Is(err, fs.ErrNotExist):
		d.add(whole, "", "no such file; name one with --config, or leave that out and name resources, as in `kubewake run pods`")
		return nil, false
	case err != nil:
		d.add(whole, "", "cannot be read (%v); name a readable file with --config", cmp.Or(errors.Unwrap(err), err))
		return nil, false
	case len(data) > MaxFileSize:
		d.add(whole, "", "is larger than %d MiB; check the path, or shorten it with wildcards and namespaceSelector", MaxFileSize>>20)
		return nil, false
	}
	top, problems := yamlfile.Parse(data)
	for _, p := range problems {
		d.add(place{d.path, p.Line}, "", "%s", p.Message)
	}
	if top == nil {
		return nil, problems == nil
	}
	if top.Kind != yaml.MappingNode {
		d.notOurs = true
		d.add(d.at(top), "", "the file is %s, not a map; start it with a key, such as `sources:`", describe(top))
		return nil, false
	}
	for _, p := range peek(top, fold) {
		if p.key.Value == "apiVersion" {
			d.notOurs = true
			d.add(d.at(p.key), "", "this is a Kubernetes manifest or a kubeconfig; give --config the file that has `sources:`")
			return nil, false
		}
	}
	return d.fields(top, section{keys: keysOf(settings, "sources", "routes"), misplaced: func(name string) string {
		if (section{keys: sourceKeys}).lookup(name) != "" {
			return "it belongs in an entry under sources"
		}
		if (section{keys: routeKeys}).lookup(name) != "" {
			return "it belongs in an entry under routes"
		}
		return ""
	}}), true
}

// ReadFile reads a text file without its byte-order mark, which editors on Windows add. It stops one byte past [MaxFileSize].
func ReadFile(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(io.LimitReader(transform.NewReader(f, unicode.BOMOverride(transform.Nop)), MaxFileSize+1))
}

// layer sets c's settings, and returns where each one that is not a default was written.
// Viper is given only checked keys and strings: if it read the file itself, it would lower-case keys, split them at dots and convert values.
func layer(c *Config, doc *document, file map[string]pair, flags *pflag.FlagSet) map[string]place {
	layers, fromFile := viper.New(), viper.New()
	layers.AllowEmptyEnv(true)
	places := map[string]place{}
	for _, s := range settings {
		layers.SetDefault(s.key, s.initial)
		if p, ok := file[s.key]; ok {
			if text, ok := doc.setting(p, s); ok {
				fromFile.Set(s.key, text)
				places[s.key] = doc.at(p.key)
			}
		}
		layers.MustBindEnv(append([]string{s.key}, envNames(s.key)...)...)
		if name := variableSet(s.key, &doc.report); name != "" {
			places[s.key] = place{origin: name}
		}
		if flags != nil && flags.Changed(flagNames[s.key]) {
			_ = layers.BindPFlag(s.key, flags.Lookup(flagNames[s.key])) // fails only for a nil flag
			places[s.key] = place{origin: "--" + flagNames[s.key]}
		}
	}
	if flags != nil && flags.Changed(contextFlag) {
		name := flags.Lookup(contextFlag).Value.String()
		from := place{origin: "--" + contextFlag}
		keys, err := contextKeys(name)
		if err != nil {
			doc.add(from, "", "%v; `nats context ls` lists the contexts, and `nats context edit` changes one", err)
		}
		for key, text := range keys {
			if !flags.Changed(flagNames[key]) {
				layers.Set(key, text)
				places[key] = from
			}
		}
	}
	_ = layers.MergeConfigMap(fromFile.AllSettings()) // never fails
	for _, s := range settings {
		if err := s.set(c, layers.GetString(s.key)); err != nil {
			doc.add(places[s.key], s.key, "%v", err)
		}
	}
	return places
}

var placeholder = regexp.MustCompile(`^\$(\{[A-Za-z_]\w*(:?-[^}]*)?\}|\([A-Z_][A-Z0-9_]*\))$`)

// setting returns a key's text in the file. It is checked here, so that a variable that overrides it cannot hide a mistake.
func (d *document) setting(p pair, s scalar[Config]) (string, bool) {
	var text string
	ok := true
	if s.key == "nats.url" {
		text = strings.Join(d.list(p, s.key, parseText), ",")
	} else {
		text, ok = d.text(p, s.key)
	}
	if !ok {
		return "", false
	}
	if placeholder.MatchString(text) {
		d.add(d.at(p.key), s.key, "variables are not expanded in the file; remove the key and set %s", envNames(s.key)[0])
	} else if err := s.set(&Config{}, text); err != nil {
		d.add(d.at(p.key), s.key, "%v", err)
	} else {
		return text, true
	}
	return "", false
}

// variableSet returns the name of the variable that sets a key, or "".
func variableSet(key string, r *report) string {
	found := ""
	for _, name := range envNames(key) {
		switch value, ok := os.LookupEnv(name); {
		case !ok:
		case found == "":
			found = name
		case value != os.Getenv(found):
			r.add(place{origin: name}, key, "%s sets the same key to another value; unset one", found)
		}
	}
	return found
}

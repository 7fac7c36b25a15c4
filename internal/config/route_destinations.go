package config

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/kubewake/kubewake/internal/object/templates"
	"github.com/kubewake/kubewake/internal/wire"
)

const (
	// DefaultTimeout is how long a receiver has to answer.
	DefaultTimeout = 15 * time.Second
	defaultTable   = "kubernetes_objects"
)

// TokenInHeader is what stands for the content of tokenFile in a header's value.
var TokenInHeader = regexp.MustCompile(`\{\{ *token *\}\}`)

func (e routeEntry) destination(r *Route) {
	var kinds []string
	for _, p := range peek(e.node, fold) {
		kind, _, _ := strings.Cut(fold(p.key.Value), ".")
		if slices.Contains([]string{"webhook", "slack", "postgres"}, kind) && !slices.Contains(kinds, kind) {
			kinds = append(kinds, kind)
		}
	}
	switch {
	case len(kinds) == 0:
		e.refuse("", "has no destination; add webhook, slack or postgres, with its url or urlFile")
	case len(kinds) > 1:
		e.refuse("", "has %s; give each destination a route of its own", join(kinds, "and"))
	case kinds[0] == "webhook":
		r.Webhook = e.webhook()
	case kinds[0] == "slack":
		r.Slack = &Slack{Address: e.address("slack", ParseHTTPURL), Text: value(e, "slack.text", parseSlackText)}
	default:
		r.Postgres = &Postgres{Address: e.address("postgres", ParsePostgresURL), Table: cmp.Or(value(e, "postgres.table", parseTable), defaultTable)}
	}
}

func (e routeEntry) address(kind string, parse func(string) (*url.URL, error)) Address {
	switch inline, file := e.has(kind+".url"), e.has(kind+".urlFile"); {
	case inline && file:
		e.refuse(kind+".urlFile", "url is set too; keep one")
	case !inline && !file:
		e.refuse(kind, "has no address; add url, or urlFile to keep it out of this file")
	}
	return Address{
		URL: value(e, kind+".url", func(text string) (string, error) {
			_, err := parse(text)
			return text, err
		}),
		URLFile: value(e, kind+".urlFile", parseCredentialPath),
	}
}

// parseCredentialPath refuses the credential itself, which errors would go on to show as a file's name.
func parseCredentialPath(text string) (string, error) {
	if strings.Contains(text, "://") || strings.HasPrefix(text, "whsec_") {
		return "", errors.New("wants a file's path, not its content; save the content and name the file")
	}
	return parsePath(text)
}

var tableName = regexp.MustCompile(`^([a-z_][a-z0-9_]{0,62}\.)?[a-z_][a-z0-9_]{0,62}$`)

func parseTable(text string) (string, error) {
	// Postgres folds a name that has no quotes in the same way.
	if lower := strings.ToLower(text); tableName.MatchString(lower) {
		return lower, nil
	}
	return "", fmt.Errorf("%s is no plain table name; write name or schema.name, each with at most 63 of a-z, 0-9 and _", show(text))
}

func parseSlackText(text string) (string, error) {
	t, err := templates.Compile("text", text, templates.Options{})
	if err == nil && t.Token {
		err = errors.New("only a webhook has a token; remove it")
	}
	return text, err
}

func (e routeEntry) webhook() *Webhook {
	w := &Webhook{
		Address:    e.address("webhook", ParseHTTPURL),
		SecretFile: value(e, "webhook.secretFile", parseCredentialPath),
		TokenFile:  value(e, "webhook.tokenFile", parseCredentialPath),
		CAFile:     value(e, "webhook.caFile", parsePath),
		Timeout:    cmp.Or(value(e, "webhook.timeout", parseTimeout), DefaultTimeout),
		Rate:       value(e, "webhook.rate", parseRate),
		Headers:    e.headers(),
	}
	if p, ok := e.found["webhook.body"]; ok && p.value.Kind == yaml.ScalarNode {
		e.refuse("webhook.body", `wants a map or a list, which is sent as JSON; write one such as {text: "{{ .event.name }}"}, or remove the key to send the CloudEvent`)
	} else if ok {
		w.Body = e.bodyJSON(p.value, e.section.name("webhook.body"))
	}
	if u, err := ParseHTTPURL(w.URL); err == nil && u.Scheme == "http" && w.CAFile != "" {
		e.refuse("webhook.caFile", "the url has no TLS; start it with https://, or remove this")
	}
	return w
}

func parseTimeout(text string) (time.Duration, error) {
	timeout, err := parseDuration(text)
	if err == nil && (timeout == 0 || timeout > 10*time.Minute) {
		err = errors.New("a receiver that hangs would hold the route up; write a time from 1s to 10m")
	}
	return timeout, err
}

var headerName = regexp.MustCompile(`^[\w.-]+$`)

func (e routeEntry) headers() map[string]string {
	p, ok := e.found["webhook.headers"]
	if !ok || isNull(p.value) {
		return nil
	}
	if p.value.Kind != yaml.MappingNode {
		e.refuse("webhook.headers", "wants a map, not %s; write one such as {X-Team: shop}", describe(p.value))
		return nil
	}
	headers, key := map[string]string{}, e.section.name("webhook.headers")
	for _, h := range e.pairs(p.value, key, strings.ToLower) {
		name, text := http.CanonicalHeaderKey(h.key.Value), strings.TrimSpace(h.value.Value)
		problem := ""
		switch usesToken := TokenInHeader.MatchString(text); {
		case !headerName.MatchString(name) || isNull(h.value) || h.value.Kind != yaml.ScalarNode:
			problem = `wants a name and one value, as in X-Team: "shop", with a space after the colon`
		case strings.HasPrefix(name, "Webhook-") || slices.Contains([]string{"Content-Length", "Transfer-Encoding", "Connection", "Host"}, name):
			problem = name + " is set by kubewake; remove it"
		case strings.ContainsFunc(text, func(r rune) bool { return r != ' ' && blank(r) }):
			problem = name + " has a line break or a control character; write it on one line"
		case strings.Contains(TokenInHeader.ReplaceAllString(text, ""), "{{"):
			problem = name + " is no template, and may hold only {{ token }}; put the event's fields in body"
		case usesToken && !e.has("webhook.tokenFile"):
			problem = "{{ token }} is the content of tokenFile; add that key"
		case name == "Authorization" && !usesToken && e.has("webhook.tokenFile"):
			problem = `tokenFile sets Authorization too; keep one, or write "Bearer {{ token }}" with the scheme that you need`
		}
		if problem != "" {
			e.add(e.at(h.key), key, "%s", problem)
		}
		headers[name] = text
	}
	return headers
}

// bodyJSON returns a YAML value as JSON, with its keys in order, and checks each string as a template.
func (e routeEntry) bodyJSON(n *yaml.Node, key string) string {
	var parts []string
	switch {
	case n.Kind == yaml.MappingNode && len(n.Content) == 2 && n.Content[0].Kind == yaml.MappingNode:
		e.add(e.at(n), key, `YAML reads {{ as a map; put the template in quotes, as in "{{ .event.name }}"`)
	case n.Kind == yaml.MappingNode:
		for _, p := range e.pairs(n, key, strings.Clone) {
			parts = append(parts, string(wire.Encode(p.key.Value))+":"+e.bodyJSON(p.value, key+"."+showKey(p)))
		}
		return "{" + strings.Join(parts, ",") + "}"
	case n.Kind == yaml.SequenceNode:
		for i, item := range items(n) {
			parts = append(parts, e.bodyJSON(item, fmt.Sprintf("%s[%d]", key, i)))
		}
		return "[" + strings.Join(parts, ",") + "]"
	case n.Tag == "!!bool":
		return strings.ToLower(n.Value)
	case (n.Tag == "!!int" || n.Tag == "!!float") && json.Valid([]byte(n.Value)):
		return n.Value
	case !isNull(n):
		if t, err := templates.Compile("body", n.Value, templates.Options{}); err != nil {
			e.add(e.at(n), key, "%v", err)
		} else if t.Token && !e.has("webhook.tokenFile") {
			e.add(e.at(n), key, "{{ token }} is the content of tokenFile; add that key")
		}
		return string(wire.Encode(n.Value))
	}
	return "null"
}

var rateForm = regexp.MustCompile(`^([1-9]\d{0,8}) *(?:/| per ) *(\d*)(.+)$`)

// parseRate reads 2/s, 100/m and 25/5m.
func parseRate(text string) (Rate, error) {
	if m := rateForm.FindStringSubmatch(text); m != nil {
		requests, _ := strconv.Atoi(m[1]) // It has at most nine digits.
		if per, err := parseDuration(cmp.Or(m[2], "1") + strings.TrimSpace(m[3])); err == nil && per > 0 {
			return Rate{Requests: requests, Per: per}, nil
		}
	}
	return Rate{}, fmt.Errorf("%s is no rate; write a whole number of requests and a time, such as 2/s, 100/m or 25/5m, or remove the key for no limit", show(text))
}

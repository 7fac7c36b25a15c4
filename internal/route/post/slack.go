package post

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"
	"unicode"
	"unicode/utf16"

	"github.com/tidwall/gjson"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/object/change"
	"github.com/kubewake/kubewake/internal/object/templates"
	"github.com/kubewake/kubewake/internal/route/rule"
)

// Slack's documented limits: a message a second for each webhook, and the characters of a section's text.
const (
	slackPace    = time.Second
	slackSection = 3000
)

// What the default message shows at most.
const (
	shownChanges = 10
	shownValue   = 80
	shownName    = 253
	shownMessage = 1000
)

// slackMessage has its text in a block, because only there can Slack be told to make no links and mentions of plain words.
type slackMessage struct {
	// Text is what notifications show.
	Text        string       `json:"text"`
	Blocks      []slackBlock `json:"blocks"`
	Parse       string       `json:"parse"`
	UnfurlLinks bool         `json:"unfurl_links"`
	UnfurlMedia bool         `json:"unfurl_media"`
}

type slackBlock struct {
	Type string    `json:"type"`
	Text slackText `json:"text"`
}

type slackText struct {
	Type     string `json:"type"`
	Text     string `json:"text"`
	Verbatim bool   `json:"verbatim"`
}

func slackFormat(custom string) (*Format, error) {
	need, write := rule.NeedsChanges, func(n *rule.Notice) (string, error) { return defaultText(n), nil }
	if custom != "" {
		t, err := templates.Compile("text", custom, templates.Options{Escape: escapeSlack})
		if err != nil {
			return nil, err
		}
		need = needOf(t.Uses)
		write = func(n *rule.Notice) (string, error) { return t.Run(templates.NewData(n.Facts(need))) }
	}
	return &Format{Need: need, contentType: "application/json", Body: func(n *rule.Notice) ([]byte, error) {
		text, err := write(n)
		if text = fitSection(strings.TrimSpace(text)); err != nil || text == "" {
			return nil, cmp.Or(err, errors.New("the template text gave nothing, which Slack refuses; leave such events out with when"))
		}
		section := slackBlock{Type: "section", Text: slackText{Type: "mrkdwn", Text: text, Verbatim: true}}
		return rule.Encode(slackMessage{Text: text, Blocks: []slackBlock{section}, Parse: "none"}), nil
	}}, nil
}

// fitSection cuts text to a section's size, counted in UTF-16 as the stricter reading, and not inside an escape.
func fitSection(text string) string {
	units := utf16.Encode([]rune(text))
	if len(units) <= slackSection {
		return text
	}
	return halfEscape.ReplaceAllString(string(utf16.Decode(units[:slackSection-1])), "") + "…"
}

// joiner has no width. It parts the characters of a markup.
const joiner = "\u2060"

var (
	halfEscape = regexp.MustCompile(`(&[a-z]*|\x{FFFD})$`)
	// Slack has escapes for &, < and > only. The signs of bold, strike and code become ones that look like them.
	slackSigns = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;", "*", "∗", "~", "∼", "`", "ˋ")
	// An underscore means italics only at the edge of a word, so a name such as LOG_LEVEL stays as it is.
	underscores = regexp.MustCompile(`[A-Za-z0-9]+(_[A-Za-z0-9]+)+|_`)
	quoteStart  = regexp.MustCompile(`(?m)^[ \t]*&gt;`)
	emojiName   = regexp.MustCompile(`(:[A-Za-z+-][\w+-]*)+:`)
	broadcast   = regexp.MustCompile(`(?i)@(channel|here|everyone)\b`)
)

// escapeSlack keeps text from mentioning, linking or formatting.
func escapeSlack(text string) string {
	text = slackSigns.Replace(strings.Map(func(r rune) rune {
		if r != '\n' && r != '\t' && !unicode.IsGraphic(r) {
			return unicode.ReplacementChar
		}
		return r
	}, strings.ReplaceAll(text, "\r\n", "\n")))
	text = underscores.ReplaceAllStringFunc(text, func(found string) string {
		if found == "_" {
			return "＿"
		}
		return found
	})
	text = emojiName.ReplaceAllStringFunc(text, func(found string) string { return strings.ReplaceAll(found, ":", ":"+joiner) })
	return broadcast.ReplaceAllString(quoteStart.ReplaceAllString(text, joiner+"$0"), "@"+joiner+"$1")
}

// code shows a value from the cluster on one line.
func code(text string, most int) string {
	return "`" + escapeSlack(cmp.Or(templates.Truncate(strings.ReplaceAll(text, "\n", "⏎"), most), `""`)) + "`"
}

func defaultText(n *rule.Notice) string {
	cluster := "*" + escapeSlack(n.Key.Cluster) + "*: "
	switch {
	case n.Type == rule.Gap && n.Key.Source == "":
		return "This route fell behind the stream's retention, so changes may be missing here."
	case n.Type == rule.Gap:
		return fmt.Sprintf("%s%s was listed again (%s), so single changes may be missing here.", cluster, code(n.Key.FeedName(), shownName), escapeSlack(n.Reason()))
	case n.Data.Ref.Kind == "Event" && n.Envelope.Type.Puts() && gjson.GetBytes(n.Data.Object, "reason").Exists():
		return cluster + eventText(gjson.ParseBytes(n.Data.Object))
	}
	head := cluster + objectText(n.Data.Ref.Kind, n.Key.Namespace, n.Key.Name) + " " + n.Type
	if managers := n.Data.Managers; len(managers) > 0 {
		head += " by " + escapeSlack(templates.Truncate(strings.Join(managers, ", "), shownName))
	}
	if reason := n.Reason(); reason != "" {
		head += " (" + escapeSlack(reason) + ")"
	}
	if n.Data.Inferred {
		head += ", as a new list showed"
	}
	return strings.Join(append([]string{head}, changeLines(n)...), "\n")
}

func objectText(kind, namespace, name string) string {
	return escapeSlack(templates.Truncate(kind, shownValue)) + " " + code(strings.TrimPrefix(namespace+"/"+name, "/"), shownName)
}

// eventText tells a Kubernetes Event, of either API, by what it says: its own name and changes tell nothing.
func eventText(e gjson.Result) string {
	about := e.Get("involvedObject")
	if !about.Exists() {
		about = e.Get("regarding")
	}
	text := escapeSlack(templates.Truncate(strings.Join(strings.Fields(e.Get("type").Str+" "+e.Get("reason").Str), " "), shownValue)) +
		" on " + objectText(about.Get("kind").Str, about.Get("namespace").Str, about.Get("name").Str)
	if message := cmp.Or(e.Get("message").Str, e.Get("note").Str); message != "" {
		text += "\n> " + escapeSlack(templates.Truncate(strings.Join(strings.Fields(message), " "), shownMessage))
	}
	return text
}

func changeLines(n *rule.Notice) (lines []string) {
	if n.Type != rule.Modified {
		return nil
	}
	whole, all := n.Changes()
	var changes []event.Change
	for _, c := range whole {
		changes = append(changes, change.Inside(c)...)
	}
	secret := n.Data.Ref.Kind == "Secret"
	for _, c := range changes[:min(len(changes), shownChanges)] {
		lines = append(lines, "• "+code(c.Path, shownName)+changeText(c, secret))
	}
	switch more := len(changes) - shownChanges; {
	case len(changes) == 0 && !all:
		lines = append(lines, "What changed is not known: the stream no longer has the earlier form.")
	case len(changes) == 0 && secret:
		lines = append(lines, "No published field changed. A Secret's values are not published.")
	case len(changes) == 0:
		lines = append(lines, "No published field changed.")
	case !all:
		lines = append(lines, "and more")
	case more > 0:
		lines = append(lines, fmt.Sprintf("and %d more", more))
	}
	return lines
}

// changeText shows no value of a Secret, also outside its data: an annotation can hold a copy of that.
func changeText(c event.Change, secret bool) string {
	from, to := []rune(gjson.ParseBytes(c.From).String()), []rune(gjson.ParseBytes(c.To).String())
	switch {
	case c.To == nil && secret:
		return " removed"
	case c.From == nil && secret:
		return " added"
	case secret:
		return " changed"
	case c.To == nil:
		return " removed, was " + code(string(from), shownValue)
	case c.From == nil:
		return " set to " + code(string(to), shownValue)
	}
	// Two long values would look the same if they differed only after the cut.
	same := 0
	for same < min(len(from), len(to)) && from[same] == to[same] {
		same++
	}
	lead := ""
	if max(len(from), len(to)) > shownValue && same > shownValue/2 {
		lead, from, to = "…", from[same-shownValue/4:], to[same-shownValue/4:]
	}
	return ": " + code(lead+string(from), shownValue) + " → " + code(lead+string(to), shownValue)
}

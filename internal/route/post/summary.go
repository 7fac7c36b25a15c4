package post

import (
	"bytes"
	"cmp"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/history"
	"github.com/kubewake/kubewake/internal/object/change"
	"github.com/kubewake/kubewake/internal/object/manifest"
	"github.com/kubewake/kubewake/internal/route/rule"
	"github.com/kubewake/kubewake/internal/words"
)

// What a summary shows at most, in characters.
const (
	// shownChanges is for all changes together. With the first line it fits a Slack section.
	shownChanges = 2200
	shownValue   = 80
	shownName    = 253
	shownMessage = 1000
)

// markup writes a summary for one kind of reader. A summary has each changed path, and only the values that are known to be safe.
type markup struct {
	// escape keeps text from the cluster from being read as markup.
	escape func(string) string
	// boldSign and codeSign stand on both sides of a text.
	boldSign, codeSign string
}

var (
	slackMarkup = markup{escape: escapeSlack, boldSign: "*", codeSign: "`"}
	plainText   = markup{escape: strings.Clone}
)

func (m markup) text(text string, most int) string {
	return m.escape(words.Shorten(strings.Join(strings.Fields(text), " "), most))
}

// code shows a name or a value on one line.
func (m markup) code(text string, most int) string {
	return m.codeSign + m.escape(cmp.Or(words.Shorten(strings.ReplaceAll(text, "\n", "⏎"), most), `""`)) + m.codeSign
}

func (m markup) summary(n *rule.Notice) string {
	cluster := m.boldSign + m.escape(n.Key.Cluster) + m.boldSign + ": "
	switch {
	case n.Type == rule.Gap && n.Key.Source == "":
		return "This route fell behind the stream's retention, so changes may be missing here."
	case n.Type == rule.Gap:
		return fmt.Sprintf("%s%s was listed again (%s), so single changes may be missing here.", cluster, m.code(n.Key.FeedName(), shownName), m.escape(n.Reason()))
	case manifest.IsEvent(n.Data.Ref) && n.Envelope.Type.Puts() && gjson.GetBytes(n.Data.Object, "reason").Exists():
		return cluster + m.event(gjson.ParseBytes(n.Data.Object))
	}
	head := cluster + m.object(n.Data.Ref.Kind, n.Key.Namespace, n.Key.Name)
	switch {
	case n.Story != nil && n.Story.Whole && strings.HasPrefix(n.Story.Text, "Helm "):
		return cluster + m.text(n.Story.Text, shownMessage) + " in " + m.code(n.Key.Namespace, shownName) + m.by(n.Story.Actor(n.Data), nil)
	case n.Story != nil && n.Story.Whole:
		return head + " " + m.text(n.Story.Text, shownMessage) + m.by(n.Story.Actor(n.Data), nil)
	case n.Story != nil && n.Story.Text != "":
		head += " " + m.text(n.Story.Text, shownMessage)
	default:
		head += " " + n.Type
	}
	head += m.by(history.Actor(n.Data), n.Data.Managers)
	if reason := n.Reason(); reason != "" {
		head += " (" + m.escape(reason) + ")"
	}
	if n.Data.Inferred {
		head += ", as a new list showed"
	}
	return strings.Join(append([]string{head}, m.changes(n)...), "\n")
}

func (m markup) by(user string, managers []string) string {
	if by := words.By(user, managers); by != "" {
		return " " + m.text(by, shownName)
	}
	return ""
}

func (m markup) object(kind, namespace, name string) string {
	return m.text(kind, shownValue) + " " + m.code(words.ObjectName(namespace, name), shownName)
}

// event tells a Kubernetes Event by what it says: its own name and changes tell nothing.
func (m markup) event(e gjson.Result) string {
	about := history.Regarding([]byte(e.Raw))
	text := m.text(e.Get("type").Str+" "+e.Get("reason").Str, shownValue) + " on " + m.object(about.Get("kind").Str, about.Get("namespace").Str, about.Get("name").Str)
	if message := history.PublicMessage(e); message != "" {
		text += "\n> " + m.text(message, shownMessage)
	}
	return text
}

func (m markup) changes(n *rule.Notice) (lines []string) {
	if n.Type != rule.Modified {
		return nil
	}
	whole, all := n.Changes()
	changes, room := leaves(whole), shownChanges
	for _, c := range changes {
		line := "• " + m.code(c.Path, shownName) + m.change(c, history.IsPublic(n.Data.Ref, c))
		if history.IsRestart(c) {
			line = "• restart requested"
		}
		if room -= utf8.RuneCountInString(line) + 1; room < 0 {
			break
		}
		lines = append(lines, line)
	}
	switch more := len(changes) - len(lines); {
	case len(changes) == 0 && !all:
		lines = append(lines, "What changed is not known: the stream no longer has the earlier form.")
	case len(changes) == 0 && n.Data.Ref.Kind == "Secret":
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

// leaves takes apart each list of maps that came, went or was reordered, so that an image in it is judged apart from an env value beside it.
func leaves(changes []event.Change) (all []event.Change) {
	for _, c := range changes {
		lists := c
		if c.From == nil && bytes.HasPrefix(c.To, []byte("[{")) {
			lists.From = []byte("[]")
		} else if c.To == nil && bytes.HasPrefix(c.From, []byte("[{")) {
			lists.To = []byte("[]")
		}
		if inside := change.Inside(lists); inside[0].Path == c.Path {
			all = append(all, c)
		} else {
			all = append(all, leaves(inside)...)
		}
	}
	return all
}

func (m markup) change(c event.Change, withValues bool) string {
	from, to := []rune(gjson.ParseBytes(c.From).String()), []rune(gjson.ParseBytes(c.To).String())
	switch {
	case c.To == nil && !withValues:
		return " removed"
	case c.From == nil && !withValues:
		return " added"
	case !withValues:
		return " changed"
	case c.To == nil:
		return " removed, was " + m.code(string(from), shownValue)
	case c.From == nil:
		return " set to " + m.code(string(to), shownValue)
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
	return ": " + m.code(lead+string(from), shownValue) + " → " + m.code(lead+string(to), shownValue)
}

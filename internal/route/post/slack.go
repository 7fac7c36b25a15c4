package post

import (
	"cmp"
	"errors"
	"regexp"
	"strings"
	"time"
	"unicode"
	"unicode/utf16"

	"github.com/kubewake/kubewake/internal/history"
	"github.com/kubewake/kubewake/internal/object/templates"
	"github.com/kubewake/kubewake/internal/route/rule"
	"github.com/kubewake/kubewake/internal/wire"
)

// Slack's documented limits: a message a second for each webhook, and the characters of a section's text.
const (
	slackPace    = time.Second
	slackSection = 3000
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

func slackFormat(custom, page string) (*Format, error) {
	need, write := rule.NeedsChanges, func(n *rule.Notice) (string, error) { return slackMarkup.summary(n), nil }
	story := true
	if custom != "" {
		t, err := templates.Compile("text", custom, templates.Options{Escape: escapeSlack})
		if err != nil {
			return nil, err
		}
		need, story = needOf(t.Uses), t.Story
		write = func(n *rule.Notice) (string, error) { return t.Run(dataOf(n, t.Uses)) }
	}
	return &Format{Need: need, Story: story, contentType: "application/json", Body: func(n *rule.Notice) ([]byte, error) {
		text, err := write(n)
		if text = fitSection(strings.TrimSpace(text)); err != nil || text == "" {
			return nil, cmp.Or(err, errors.New("the template text gave nothing, which Slack refuses; leave such events out with when"))
		}
		message := slackMessage{Text: text, Blocks: []slackBlock{section(text)}, Parse: "none"}
		if page != "" {
			// An encoded query has none of Slack's signs but &.
			link := page + "?" + history.Link(n.Key, n.Envelope).Encode()
			message.Blocks = append(message.Blocks, section("<"+strings.ReplaceAll(link, "&", "&amp;")+"|Open in kubewake>"))
		}
		return wire.Encode(message), nil
	}}, nil
}

func section(text string) slackBlock {
	return slackBlock{Type: "section", Text: slackText{Type: "mrkdwn", Text: text, Verbatim: true}}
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

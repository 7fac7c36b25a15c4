// Package post sends a route's notices over HTTP, to a webhook or to Slack.
//
// It makes one try at a time, and leaves what follows a failure to its caller. It follows no redirect.
// A URL is a credential: nothing that it returns holds more of one than the host, nor any free text of a receiver's.
package post

import (
	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/config"
	"github.com/kubewake/kubewake/internal/object/templates"
	"github.com/kubewake/kubewake/internal/route/rule"
)

// Format makes the bodies of a route's requests. It does no I/O but through its token, and is safe for concurrent use.
type Format struct {
	// Need is how much of an object's past Body reads.
	Need rule.Need
	// Story is set if it reads what a narrator makes of the event.
	Story bool
	// Body fails only if a template does.
	Body func(*rule.Notice) ([]byte, error)

	contentType string
	// usesToken is set if the body holds the token, which then goes in no Authorization header.
	usesToken bool
}

// NewFormat compiles the templates of a webhook or Slack route.
func NewFormat(route config.Route, token func() string) (*Format, error) {
	switch {
	case route.Slack != nil:
		return slackFormat(route.Slack.Text, route.Slack.Page)
	case route.Webhook.Body == "":
		body := func(n *rule.Notice) ([]byte, error) { return n.CloudEvent(), nil }
		return &Format{Need: rule.NeedsChanges, Body: body, contentType: event.ContentType}, nil
	}
	document, err := templates.CompileDocument("body", route.Webhook.Body, templates.Options{Token: token})
	if err != nil {
		return nil, err
	}
	body := func(n *rule.Notice) ([]byte, error) { return document.Run(dataOf(n, document.Uses)) }
	return &Format{Need: needOf(document.Uses), Story: document.Story, Body: body, contentType: "application/json", usesToken: document.Token}, nil
}

func needOf(uses templates.Uses) rule.Need {
	if uses.Earlier {
		return rule.NeedsPrevious
	}
	if uses.Summary {
		return rule.NeedsChanges
	}
	return rule.NeedsNothing
}

func dataOf(n *rule.Notice, uses templates.Uses) *templates.Data {
	summary := ""
	if uses.Summary {
		summary = plainText.summary(n)
	}
	return templates.NewData(n.Facts(needOf(uses)), summary)
}

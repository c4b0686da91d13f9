package alert

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/nicholas-fedor/shoutrrr/pkg/router"
	"github.com/nicholas-fedor/shoutrrr/pkg/types"
)

const sendTimeout = 15 * time.Second

// Slack interprets <!channel> as a mention, and <a|b> as a link.
var slackEscaper = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")

// Target is a destination of alerts. Its address is a secret, and no error contains any part of it.
type Target struct{ name, address string }

// NewTarget takes a webhook's URL, or one in Shoutrrr's form. It sends nothing.
func NewTarget(name, address string) (Target, error) {
	parsed, err := url.Parse(address)
	if err != nil || parsed.Host == "" {
		return Target{}, errors.New("the value is not a URL; write one such as https://host/path, and percent-encode a password in it")
	}
	switch hook, isHook := strings.CutPrefix(parsed.Path, "/services/"); {
	case parsed.Host == "hooks.slack.com" && isHook:
		address = "slack://hook:" + strings.ReplaceAll(hook, "/", "-") + "@webhook"
	case parsed.Scheme == "http" || parsed.Scheme == "https":
		parsed.Scheme = "generic+" + parsed.Scheme
		parsed.RawQuery = strings.TrimPrefix(parsed.RawQuery+"&template=json", "&")
		address = parsed.String()
	}
	target := Target{name, address}
	if _, err := target.newService(); err != nil {
		return Target{}, fmt.Errorf("%s; write it as https://HOST/PATH, telegram://TOKEN@telegram?chats=ID or "+
			"smtp://USER:PASSWORD@HOST:587/?from=A&to=B", target.redactAddress(err))
	}
	return target, nil
}

// newService returns a new service, because a send that timed out may still use the previous one.
func (t Target) newService() (types.Service, error) {
	return new(router.ServiceRouter).Locate(t.address)
}

// redactAddress removes each part of the address from an error, because services build other URLs from it.
func (t Target) redactAddress(err error) string {
	_, secret, _ := strings.Cut(t.address, "://")
	unescaped, _ := url.PathUnescape(secret)
	parts := strings.FieldsFunc(secret+"/"+unescaped, func(r rune) bool { return strings.ContainsRune("/:@?&=,-", r) })
	slices.SortFunc(parts, func(a, b string) int { return len(b) - len(a) })
	var pairs []string
	for _, part := range parts {
		if len(part) > 2 {
			pairs = append(pairs, part, "***")
		}
	}
	return strings.NewReplacer(pairs...).Replace(err.Error())
}

func (t Target) sendAlert(ctx context.Context, a Alert) error {
	service, err := t.newService()
	if err != nil {
		return errors.New(t.redactAddress(err))
	}
	text, params := a.formatMessage(), types.Params{}
	switch service.GetID() {
	case "generic":
		params = a.formatWebhookFields()
	case "smtp":
		params.SetTitle(a.formatTitle())
	case "slack":
		text = slackEscaper.Replace(text)
	}
	// The services take no context, and not all have a timeout.
	done := make(chan error, 1)
	go func() { done <- service.Send(text, &params) }()
	select {
	case err = <-done:
	case <-time.After(sendTimeout):
		return fmt.Errorf("no response within %s", sendTimeout)
	case <-ctx.Done():
		return ctx.Err()
	}
	if err != nil {
		return errors.New(t.redactAddress(err))
	}
	return nil
}

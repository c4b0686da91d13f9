package yarn

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"drey/internal/concurrent"
	"drey/internal/hadoop"
)

// YARN applies a queue's default priority and node label only to a submission that has none, which its REST API cannot
// express. So drey sends the defaults of the queue that it expects, and then compares that queue with the actual one.

const defaultQueueName = "default"

// findQueueDefaults returns the zero queue if the defaults are unknown or not needed.
func (p *Provider) findQueueDefaults(ctx context.Context, l launchPlan) queue {
	if l.priority >= 0 && l.setup.Config["yarn.application.node-label"] != "" {
		return queue{}
	}
	found, err := p.findQueue(ctx, cmp.Or(l.queue, defaultQueueName))
	if err != nil && !errors.As(err, &unusableQueueError{}) && ctx.Err() == nil {
		p.reportProgress(fmt.Sprintf("warning: the queue's default priority and node label are not applied: %v", err))
	}
	return found
}

// withDefaults returns s with the priority and the node label of defaults, where none is configured.
func (s submission) withDefaults(defaults queue) submission {
	if s.Priority < 0 {
		s.Priority = defaults.DefaultPriority
	}
	s.Label = cmp.Or(s.Label, defaults.DefaultLabel)
	s.MasterLabel = s.Label
	return s
}

func (p *Provider) submitWithQueueDefaults(ctx context.Context, configured submission) error {
	sent, plain := configured.withDefaults(configured.queueDefaults), configured.withDefaults(queue{})
	app, err := p.resourceManager.submitApplication(ctx, sent)
	if errors.Is(err, errRejected) && (sent.Label != plain.Label || sent.Priority != plain.Priority) {
		// A placement rule may have chosen a queue that does not allow the defaults of the expected one.
		p.reportProgress(fmt.Sprintf("warning: submitting again without the queue's default priority and node label: %v", err))
		sent = plain
		app, err = p.resourceManager.submitApplication(ctx, sent)
	}
	if err != nil {
		return err
	}
	if err := p.checkOwner(app.User); err != nil {
		p.reportProgress("warning: " + err.Error())
	}
	if app.Queue != "" && !app.isTerminated() && !isSameQueue(app.Queue, cmp.Or(sent.Queue, defaultQueueName)) {
		p.applyPlacement(ctx, app, configured, sent)
	}
	return nil
}

// isSameQueue accepts a queue's full path and any suffix of it, as YARN does.
func isSameQueue(a, b string) bool {
	return strings.HasSuffix("."+a, "."+b) || strings.HasSuffix("."+b, "."+a)
}

// applyPlacement gives an application that a placement rule has moved the priority of its actual queue. It only reports
// failures, since the application is already submitted.
func (p *Provider) applyPlacement(ctx context.Context, app application, configured, sent submission) {
	p.reportProgress(fmt.Sprintf("YARN placed %s in the queue %s", app.ID, app.Queue))
	actualQueue, _ := p.findQueue(ctx, app.Queue)
	if actualQueue.Name == "" {
		return
	}
	expected := configured.withDefaults(actualQueue)
	if expected.Label != sent.Label {
		p.reportProgress(fmt.Sprintf("warning: %s has the node label %q, and the default of its queue is %q: set queue: to %s",
			app.ID, sent.Label, expected.Label, app.Queue))
	}
	if expected.Priority == sent.Priority {
		return
	}
	if err := p.resourceManager.setPriority(ctx, app.ID, expected.Priority); err != nil {
		p.reportProgress(fmt.Sprintf("warning: %s keeps the priority %d instead of its queue's default %d: %v", app.ID, sent.Priority, expected.Priority, err))
	}
}

// setPriority retries, since YARN rejects the request until its scheduler has the application's first attempt.
func (m resourceManager) setPriority(ctx context.Context, id string, priority int) error {
	const maxAttempts = 10
	request := hadoop.Request{Method: http.MethodPut, Path: "/apps/" + id + "/priority", JSON: map[string]int{"priority": priority}}
	for attempt := 1; ; attempt++ {
		err := m.callJSON(ctx, request, "", &struct{}{})
		if err == nil || attempt == maxAttempts || concurrent.Sleep(ctx, pollInterval) != nil {
			return err
		}
	}
}

// checkOwner fails if the ResourceManager attributes drey's requests to another user. With Kerberos, its own rules derive
// the user from the principal.
func (p *Provider) checkOwner(owner string) error {
	if owner == "" || owner == p.conf.User || p.conf.UsesKerberos() {
		return nil
	}
	return fmt.Errorf("YARN runs the applications of %s as %s, who may be unable to read their files: add "+
		"org.apache.hadoop.security.AuthenticationFilterInitializer to hadoop.http.filter.initializers on the ResourceManager", p.conf.User, owner)
}

// checkRequestUser is checkOwner without an application. It passes if the ResourceManager does not report the user.
func (p *Provider) checkRequestUser(ctx context.Context) error {
	var info struct {
		User string `json:"requestedUser"`
	}
	_ = p.resourceManager.callJSON(ctx, hadoop.Request{Path: "/userinfo"}, "", &info)
	return p.checkOwner(info.User)
}

package compat

import (
	"fmt"
	"regexp"
	"slices"

	"drey/internal/flink/runner"
	"drey/internal/snapshot"
)

// checkTopics returns a finding for each topic in offsets that current does not name. An unchanged release, which
// has no baseline, is rejected only if previous did name the topic: main() may read its topics from anywhere.
func checkTopics(current, previous *runner.KafkaSubscription, offsets []snapshot.KafkaOffset, hasBaseline bool) (findings []StateFinding) {
	if _, err := compilePattern(current); current == nil || err != nil {
		return nil
	}
	topics := mapItems(offsets, func(offset snapshot.KafkaOffset) string { return offset.Topic })
	slices.Sort(topics)
	for _, topic := range slices.Compact(topics) {
		if isSubscribed(current, topic) || !hasBaseline && !isSubscribed(previous, topic) {
			continue
		}
		finding := StateFinding{Message: fmt.Sprintf("its state has offsets of Kafka topic %q, which the job no longer names", topic)}
		if current.DiscardsOthers {
			finding.State = topic
		} else {
			finding.Message += " and would keep reading"
		}
		findings = append(findings, finding)
	}
	return findings
}

func isSubscribed(subscription *runner.KafkaSubscription, topic string) bool {
	if pattern, _ := compilePattern(subscription); pattern != nil {
		return pattern.MatchString(topic)
	}
	return subscription != nil && slices.Contains(subscription.Topics, topic)
}

// compilePattern returns nil if subscription has no pattern, and an error for syntax that only Java has.
func compilePattern(subscription *runner.KafkaSubscription) (*regexp.Regexp, error) {
	if subscription == nil || subscription.Pattern == "" {
		return nil, nil
	}
	return regexp.Compile("^(?:" + subscription.Pattern + ")$")
}

package spec

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v4"

	"drey/internal/flink"
	"drey/internal/release"
)

// countScalar is a positive integer, or a variable that holds one.
type countScalar struct{ scalar }

func (c *countScalar) decodeNode(key, value *yaml.Node) error {
	return decodeParsed(&c.scalar, key, value, parseCount)
}

// intervalScalar is a duration, or a variable that holds one.
type intervalScalar struct{ scalar }

func (i *intervalScalar) decodeNode(key, value *yaml.Node) error {
	return decodeParsed(&i.scalar, key, value, parseIntervalStrictly)
}

func decodeParsed[T any](target *scalar, key, value *yaml.Node, parse func(string) (T, error)) error {
	if err := target.decodeNode(key, value); err != nil || strings.Contains(target.raw, "${") {
		return err
	}
	return parseInto(new(T), *target, target.raw, parse)
}

// parseInto parses value into target if source is set. The error quotes source unexpanded, because value may be a secret.
func parseInto[T any](target *T, source scalar, value string, parse func(string) (T, error)) (err error) {
	if !source.isSet() {
		return nil
	}
	if *target, err = parse(value); err != nil {
		return source.errorf("%s is %q, which %v", source.key, source.raw, err)
	}
	return nil
}

// Flink's limits.
const (
	maxCount    = release.MaxParallelism
	minInterval = 10 * time.Millisecond
)

func parseSwitch(value string) (bool, error) {
	switch strings.ToLower(strings.TrimSpace(value)) {
	case "true", "yes", "on", "1":
		return true, nil
	case "false", "no", "off", "0":
		return false, nil
	}
	return false, errors.New("is not true or false")
}

func parseCount(value string) (int, error) {
	number, err := strconv.Atoi(strings.TrimSpace(value))
	if err != nil || number < 1 || number > maxCount {
		return 0, fmt.Errorf("is not an integer from 1 to %d", maxCount)
	}
	return number, nil
}

func parseInterval(value string) (time.Duration, error) {
	duration, err := flink.ParseDuration(value)
	if err != nil || duration < minInterval {
		return 0, errors.New("is not a duration of 10 ms or more; write an integer and a unit, as in 60s, 5 min or 7d")
	}
	return duration, nil
}

// parseIntervalStrictly also rejects a small number without a unit, which Flink reads as milliseconds.
func parseIntervalStrictly(value string) (time.Duration, error) {
	if number, err := strconv.Atoi(value); err == nil && number > 0 && number < 1000 {
		return 0, errors.New("has no unit and so means milliseconds; add one, as in 60s or 500 ms")
	}
	return parseInterval(value)
}

// Keep is a job's retention policy: gc keeps the Count newest snapshots, and those younger than Age.
type Keep struct {
	Count int
	Age   time.Duration
}

const defaultKeepCount = 3

func (k *Keep) decodeNode(key, value *yaml.Node) (err error) {
	var keys keepKeys
	if value.Kind == yaml.MappingNode {
		err = decodeKeys(key.Value, value, &keys)
	} else if _, atoiErr := strconv.Atoi(value.Value); atoiErr != nil {
		err = keys.Age.decodeNode(key, value)
	} else {
		err = keys.Count.decodeNode(key, value)
	}
	*k = Keep{Count: defaultKeepCount}
	return cmp.Or(err,
		parseInto(&k.Count, keys.Count.scalar, keys.Count.raw, parseCount),
		parseInto(&k.Age, keys.Age.scalar, keys.Age.raw, parseIntervalStrictly))
}

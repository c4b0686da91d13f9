package rest

import (
	"context"
	"maps"
	"net/url"
	"strconv"
	"strings"

	"drey/internal/concurrent"
)

// Flink rejects a request line of more than 4,096 bytes, and a proxy may add a prefix to the path.
const maxMetricQueryBytes = 3000

// metricValue is a number that Flink may encode as a string, as it does NaN.
type metricValue float64

func (v *metricValue) UnmarshalJSON(text []byte) error {
	number, err := strconv.ParseFloat(strings.Trim(string(text), `"`), 64)
	*v = metricValue(number)
	return err
}

// aggregate is one metric over several subtasks or TaskManagers.
type aggregate struct {
	ID                 string
	Min, Max, Avg, Sum metricValue
}

// listMetricNames returns the names of the metrics under path.
func (c *Client) listMetricNames(ctx context.Context, path string) ([]string, error) {
	var metrics []struct{ ID string }
	err := c.getJSON(ctx, path, &metrics)
	names := make([]string, len(metrics))
	for i, metric := range metrics {
		names[i] = metric.ID
	}
	return names, err
}

// getAggregates returns the metrics under path by their names. Flink returns none if one of them is absent, and the error
// is then ErrNoMetrics.
func (c *Client) getAggregates(ctx context.Context, path string, names []string) (map[string]aggregate, error) {
	batches, err := concurrent.Map(ctx, maxConcurrentMetricRequests, batchMetricNames(names), func(query string) (map[string]aggregate, error) {
		var reply []aggregate
		if err := c.getJSON(ctx, path+"?agg=min,max,avg,sum&get="+query, &reply); err != nil {
			return nil, err
		}
		if len(reply) == 0 {
			return nil, ErrNoMetrics
		}
		byName := make(map[string]aggregate, len(reply))
		for _, metric := range reply {
			byName[metric.ID] = metric
		}
		return byName, nil
	})
	if err != nil {
		return nil, err
	}
	for _, batch := range batches[1:] {
		maps.Copy(batches[0], batch)
	}
	return batches[0], nil
}

// batchMetricNames returns escaped lists of names. A name has no comma, since Flink replaces it.
func batchMetricNames(names []string) []string {
	var batches []string
	for _, name := range names {
		escaped, last := url.QueryEscape(name), len(batches)-1
		if last >= 0 && len(batches[last])+len(escaped) < maxMetricQueryBytes {
			batches[last] += "," + escaped
		} else {
			batches = append(batches, escaped)
		}
	}
	return batches
}

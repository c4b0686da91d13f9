package rest

import (
	"context"
	"fmt"

	"drey/internal/flink"
	"drey/internal/lazyregexp"
)

// The random UUID in the name of its web directory is the only identifier of a JobManager process.
var webDirectoryPattern = lazyregexp.New(`flink-web-[0-9a-f-]{36}`)

// GetJobManagerID returns an identifier of the JobManager process that responds.
func (c *Client) GetJobManagerID(ctx context.Context) (string, error) {
	settings, err := c.getSettings(ctx)
	if jobManagerID := webDirectoryPattern().FindString(settings["web.tmpdir"]); jobManagerID != "" || err != nil {
		return jobManagerID, err
	}
	return "", fmt.Errorf("the JobManager at %s does not report its web.tmpdir, which drey needs to identify the process", c.url)
}

func (c *Client) getSettings(ctx context.Context) (flink.Config, error) {
	var entries []struct{ Key, Value string }
	err := c.getJSON(ctx, "/jobmanager/config", &entries)
	settings := flink.Config{}
	for _, entry := range entries {
		settings[entry.Key] = entry.Value
	}
	return settings, err
}

// StartsTaskManagers reports whether the cluster asks YARN or Kubernetes for the slots that it lacks.
func (c *Client) StartsTaskManagers(ctx context.Context) (bool, error) {
	settings, err := c.getSettings(ctx)
	return settings["execution.target"] == "yarn-session" || settings["execution.target"] == "kubernetes-session", err
}

// Overview describes a cluster.
type Overview struct {
	Version      flink.Version `json:"flink-version"`
	Slots        int           `json:"slots-total"`
	FreeSlots    int           `json:"slots-available"`
	TaskManagers int           `json:"taskmanagers"`
}

// GetOverview returns the cluster's version and size.
func (c *Client) GetOverview(ctx context.Context) (Overview, error) {
	var overview Overview
	err := c.getJSON(ctx, "/overview", &overview)
	return overview, err
}

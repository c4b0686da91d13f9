package rest

import (
	"context"
	"io"
	"net/http"
	"net/url"
)

// Log is a log file of one of the cluster's processes.
type Log struct {
	Name string `json:"name"`
	Size int64  `json:"size"`
	// Path is where the API serves it.
	Path string `json:"-"`
}

// ListLogs lists the log files of the JobManager, then those of each TaskManager.
func (c *Client) ListLogs(ctx context.Context) ([]Log, error) {
	taskManagers, err := c.ListTaskManagers(ctx)
	if err != nil {
		return nil, err
	}
	directories := []string{"/jobmanager/logs"}
	for _, taskManager := range taskManagers {
		directories = append(directories, "/taskmanagers/"+url.PathEscape(taskManager.ID)+"/logs")
	}
	var logs []Log
	for _, directory := range directories {
		var reply struct{ Logs []Log }
		if err := c.getJSON(ctx, directory, &reply); err != nil {
			return nil, err
		}
		for _, log := range reply.Logs {
			log.Path = directory + "/" + url.PathEscape(log.Name)
			logs = append(logs, log)
		}
	}
	return logs, nil
}

// OpenLog reads a log from its start; Flink serves no ranges.
func (c *Client) OpenLog(ctx context.Context, log Log) (io.ReadCloser, error) {
	return c.sendRequest(ctx, http.MethodGet, log.Path, "text/plain", nil)
}

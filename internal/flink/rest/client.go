// Package rest is a client of Flink's REST API.
package rest

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"drey/internal/flink"
)

const (
	// A JobManager that does not respond within responseTimeout is considered unreachable.
	responseTimeout  = 5 * time.Second
	maxResponseBytes = 64 << 20
)

// Client sends requests to the JobManager at one URL. It is safe for concurrent use.
type Client struct {
	url                    string
	http                   *http.Client
	jobListRequest         coalescedRequest[[]Job]
	taskManagerListRequest coalescedRequest[[]TaskManager]
	// cpuCoreCount caches the number of cores that a TaskManager has, or is 0.
	cpuCoreCount atomic.Int64
}

// New returns a client of the API under url.
func New(url string, transport http.RoundTripper) *Client {
	return &Client{
		url: strings.TrimRight(url, "/"), http: &http.Client{Transport: transport},
		jobListRequest: newCoalescedRequest[[]Job](), taskManagerListRequest: newCoalescedRequest[[]TaskManager](),
	}
}

// Error is an error response in Flink's format. A response from a proxy or another server is never one.
type Error struct {
	Status int
	Trace  string
}

func (e *Error) Error() string { return flink.FormatRootCause(e.Trace) }

func isNotFound(err error) bool {
	flinkError, ok := errors.AsType[*Error](err)
	return ok && flinkError.Status == http.StatusNotFound
}

// callWithTimeout makes a request to which Flink responds immediately.
func (c *Client) callWithTimeout(ctx context.Context, method, path string, body, reply any) error {
	ctx, cancel := context.WithTimeout(ctx, responseTimeout)
	defer cancel()
	return c.callJSON(ctx, method, path, body, reply)
}

func (c *Client) getJSON(ctx context.Context, path string, reply any) error {
	return c.callWithTimeout(ctx, http.MethodGet, path, nil, reply)
}

func (c *Client) callJSON(ctx context.Context, method, path string, body, reply any) error {
	var content bytes.Buffer
	if body != nil {
		if err := json.NewEncoder(&content).Encode(body); err != nil {
			return err
		}
	}
	return c.sendAndDecode(ctx, method, path, "application/json", &content, reply)
}

func (c *Client) sendAndDecode(ctx context.Context, method, path, contentType string, body io.Reader, reply any) error {
	content, err := c.sendRequest(ctx, method, path, contentType, body)
	if err != nil {
		return err
	}
	defer content.Close()
	responseBody, err := io.ReadAll(io.LimitReader(content, maxResponseBytes))
	if err != nil || reply == nil {
		return err
	}
	if err := json.Unmarshal(responseBody, reply); err != nil {
		return c.newInvalidResponseError(path)
	}
	return nil
}

func (c *Client) newInvalidResponseError(path string) error {
	return fmt.Errorf("the response from %s%s is not in the format of Flink's REST API", c.url, path)
}

func (c *Client) sendRequest(ctx context.Context, method, path, contentType string, body io.Reader) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, method, c.url+path, body)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", contentType)
	response, err := c.http.Do(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode < http.StatusMultipleChoices {
		return response.Body, nil
	}
	defer response.Body.Close()
	var flinkError struct{ Errors []string }
	if json.NewDecoder(io.LimitReader(response.Body, maxResponseBytes)).Decode(&flinkError) != nil || len(flinkError.Errors) == 0 {
		return nil, fmt.Errorf("%s%s answered %s", c.url, path, response.Status)
	}
	return nil, &Error{Status: response.StatusCode, Trace: strings.Join(flinkError.Errors, "\n")}
}

// Millis is a time in milliseconds since the Unix epoch.
type Millis int64

// Time returns the zero time if Flink has not set the value.
func (m Millis) Time() time.Time {
	if m <= 0 {
		return time.Time{}
	}
	return time.UnixMilli(int64(m))
}

package hadooptest

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"

	"drey/test/wait"
)

// CallDaemon sends an HTTP request to a daemon as the superuser. With high availability it goes to the active instance.
func (c *Cluster) CallDaemon(ctx context.Context, daemon Daemon, method, path, body string) (responseBody []byte, err error) {
	if c.urls[daemon+standbySuffix] == "" {
		return c.sendRequest(ctx, method, c.urls[daemon]+path, body)
	}
	_ = wait.Until(ctx, startTimeout, pollInterval, func() bool { // The last request's error is more specific.
		responseBody, err = c.sendRequest(ctx, method, c.urls[c.FindActive(ctx, daemon)]+path, body)
		return err == nil
	})
	return responseBody, err
}

func (c *Cluster) hasResponseText(ctx context.Context, daemon Daemon, path, text string) bool {
	responseBody, err := c.sendRequest(ctx, http.MethodGet, c.urls[daemon]+path, "")
	return err == nil && strings.Contains(string(responseBody), text)
}

func (c *Cluster) sendRequest(ctx context.Context, method, address, body string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, method, address, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.URL.RawQuery = strings.TrimPrefix(request.URL.RawQuery+"&user.name="+c.superuser, "&")
	request.Header.Set("Content-Type", "application/json")
	if c.login != nil {
		authorization, err := c.login.Negotiate(ctx, request.URL.Hostname())
		if err != nil {
			return nil, err
		}
		request.Header.Set("Authorization", authorization)
	}
	response, err := c.client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	responseBody, err := io.ReadAll(response.Body)
	if response.StatusCode/100 != 2 {
		return nil, fmt.Errorf("%s %s: %s: %s", method, address, response.Status, responseBody)
	}
	return responseBody, err
}

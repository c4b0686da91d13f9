package rest

import (
	"bytes"
	"context"
	"fmt"
	"mime/multipart"
	"net/http"
	"net/url"
	"path"

	"drey/internal/flink"
)

// Jar is an uploaded jar.
type Jar struct{ ID, Name string }

// ListJars lists a session's jars.
func (c *Client) ListJars(ctx context.Context) ([]Jar, error) {
	var listed struct{ Files []Jar }
	err := c.getJSON(ctx, "/jars", &listed)
	if isNotFound(err) {
		err = &Error{Status: http.StatusNotFound, Trace: fmt.Sprintf(
			"the cluster at %s does not accept jar uploads: it must be a session with web.submit.enable: true", c.url)}
	}
	return listed.Files, err
}

// EnsureJar returns the id of the session's jar of this name, and uploads it if there is none.
func (c *Client) EnsureJar(ctx context.Context, name string, content []byte) (string, error) {
	jars, err := c.ListJars(ctx)
	if err != nil {
		return "", err
	}
	for _, jar := range jars {
		if jar.Name == name {
			return jar.ID, nil
		}
	}

	var body bytes.Buffer
	form := multipart.NewWriter(&body)
	part, err := form.CreateFormFile("jarfile", name)
	if err != nil {
		return "", err
	}
	if _, err := part.Write(content); err != nil {
		return "", err
	}
	if err := form.Close(); err != nil {
		return "", err
	}
	var uploaded struct{ Filename string }
	err = c.sendAndDecode(ctx, http.MethodPost, "/jars/upload", form.FormDataContentType(), &body, &uploaded)
	return path.Base(uploaded.Filename), err
}

// RunJar calls a jar's main() in the JobManager and returns when main() does. An error does not guarantee that no job started.
func (c *Client) RunJar(ctx context.Context, jar string, id flink.JobID, config flink.Config) error {
	body := map[string]any{"jobId": id, "flinkConfiguration": config}
	return c.callJSON(ctx, http.MethodPost, "/jars/"+url.PathEscape(jar)+"/run", body, nil)
}

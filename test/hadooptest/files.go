package hadooptest

import (
	"context"
	"encoding/json"
	"io/fs"
	"net/http"
	"net/url"
	"strconv"
)

// Mkdir creates a directory as the superuser, and sets its owner and group unless both are empty.
func (c *Cluster) Mkdir(ctx context.Context, path, owner, group string, mode fs.FileMode) error {
	if _, err := c.callWebHDFS(ctx, http.MethodPut, path, url.Values{"op": {"MKDIRS"}}); err != nil {
		return err
	}
	if owner != "" || group != "" {
		query := url.Values{"op": {"SETOWNER"}, "owner": {owner}, "group": {group}}
		if _, err := c.callWebHDFS(ctx, http.MethodPut, path, query); err != nil {
			return err
		}
	}
	return c.Chmod(ctx, path, mode)
}

// Chmod sets the permissions of a path such as /a/b.
func (c *Cluster) Chmod(ctx context.Context, path string, mode fs.FileMode) error {
	query := url.Values{"op": {"SETPERMISSION"}, "permission": {strconv.FormatUint(uint64(mode), 8)}}
	_, err := c.callWebHDFS(ctx, http.MethodPut, path, query)
	return err
}

// GetMode returns the permissions of a path such as /a/b.
func (c *Cluster) GetMode(ctx context.Context, path string) (fs.FileMode, error) {
	text, err := c.callWebHDFS(ctx, http.MethodGet, path, url.Values{"op": {"GETFILESTATUS"}})
	if err != nil {
		return 0, err
	}
	var responseBody struct{ FileStatus struct{ Permission string } }
	if err := json.Unmarshal(text, &responseBody); err != nil {
		return 0, err
	}
	mode, err := strconv.ParseUint(responseBody.FileStatus.Permission, 8, 32)
	return fs.FileMode(mode), err
}

func (c *Cluster) callWebHDFS(ctx context.Context, method, path string, query url.Values) ([]byte, error) {
	return c.CallDaemon(ctx, NameNode, method, (&url.URL{Path: "/webhdfs/v1" + path, RawQuery: query.Encode()}).String(), "")
}

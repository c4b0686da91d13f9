package yarn

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"drey/internal/cluster"
	"drey/internal/hadoop"
)

// ListLogs implements cluster.Provider. It reads from the nodes, and from HDFS after log aggregation. A terminated
// application also has YARN's diagnostics, which include the tail of a failed JobManager's standard error. If only some
// logs are readable, the last one holds the errors of the others.
func (p *Provider) ListLogs(ctx context.Context, instance cluster.Instance) ([]cluster.Log, error) {
	app, err := p.resourceManager.getApplication(ctx, instance.ID)
	if hadoop.IsNotFound(err) {
		logs, err := p.listAggregatedLogs(ctx, application{ID: instance.ID, User: p.conf.User})
		return sortLogs(logs), err
	}
	if err != nil {
		return nil, err
	}
	logs, err := p.listNodeLogs(ctx, app)
	if app.isTerminated() {
		// Listed second and preferred, since the nodes delete their logs after aggregation.
		aggregated, aggregatedErr := p.listAggregatedLogs(ctx, app)
		if len(aggregated) > 0 {
			err = nil
		}
		logs, err = append(aggregated, logs...), errors.Join(err, aggregatedErr)
	}
	if logs = sortLogs(logs); app.isTerminated() && app.Diagnostics != "" {
		logs = append(logs, newTextLog("yarn.diagnostics", "yarn application -status "+app.ID, app.Diagnostics))
	}
	if len(logs) > 0 && err != nil {
		logs = append(logs, newTextLog("yarn.errors", "logs that drey cannot read", err.Error()))
	}
	if len(logs) > 0 {
		return logs, nil
	}
	return nil, err
}

// sortLogs puts the JobManager's logs first, .log before .out before .err, and keeps the first of each name.
func sortLogs(logs []cluster.Log) []cluster.Log {
	rank := func(log cluster.Log) string {
		process, kind, _ := strings.Cut(log.Name, ".")
		return fmt.Sprintf("%30s %d %s", process, 1-slices.Index([]string{"out", "log"}, kind), kind)
	}
	slices.SortStableFunc(logs, func(a, b cluster.Log) int { return cmp.Compare(rank(a), rank(b)) })
	return slices.CompactFunc(logs, func(a, b cluster.Log) bool { return a.Name == b.Name })
}

// getLogName returns the display name of a container's file, or "" for YARN's own files and for rolled ones.
func getLogName(containerID, file string, size int64) string {
	role, kind, _ := strings.Cut(strings.Replace(file, ".stderr", ".err", 1), ".")
	number, _ := strconv.Atoi(containerID[strings.LastIndex(containerID, "_")+1:])
	switch {
	case file == "prelaunch.err" && size > 0:
		kind = file
	case role != "jobmanager" && role != "taskmanager", kind != "log" && kind != "out" && kind != "err":
		return ""
	}
	if role == "jobmanager" || number == 1 {
		return "jobmanager." + kind
	}
	return fmt.Sprintf("taskmanager-%d.%s", number-1, kind)
}

func newTextLog(name, location, text string) cluster.Log {
	text = strings.TrimSpace(text) + "\n"
	return cluster.Log{
		Name:     name,
		Location: location,
		Size:     int64(len(text)),
		Open: func(_ context.Context, offset int64) (io.ReadCloser, error) {
			return io.NopCloser(strings.NewReader(text[min(offset, int64(len(text))):])), nil
		},
	}
}

// listNodeLogs returns the logs of the reachable nodes, and the errors of the others.
func (p *Provider) listNodeLogs(ctx context.Context, app application) ([]cluster.Log, error) {
	masters, err := p.resourceManager.listMasterContainers(ctx, app.ID)
	if err != nil || len(masters) == 0 {
		return nil, err
	}
	master, containers := masters[0], []container{masters[0]}
	if !app.isTerminated() {
		var running []container
		running, err = p.resourceManager.listContainers(ctx, app.ID, master.Attempt)
		containers = append(containers, slices.DeleteFunc(running, func(c container) bool { return c.ID == master.ID })...)
	}
	var logs []cluster.Log
	for _, container := range containers {
		found, nodeErr := p.listContainerLogs(ctx, container)
		logs, err = append(logs, found...), errors.Join(err, nodeErr)
	}
	return logs, err
}

func (p *Provider) listContainerLogs(ctx context.Context, c container) ([]cluster.Log, error) {
	node, err := p.conf.NodeManager(c.getNodeAddress())
	if err != nil {
		return nil, err
	}
	var listings jsonList[struct {
		Kind  string `json:"logAggregationType"`
		Files jsonList[struct {
			Name string `json:"fileName"`
			Size int64  `json:"fileSize,string"`
		}] `json:"containerLogInfo"`
	}]
	dir := "/containers/" + c.ID + "/logs"
	if err := p.callNodeManager(ctx, c.getNodeAddress(), dir, "containerLogsInfo", &listings); err != nil && !isLogNotFound(err) {
		return nil, err
	}
	var logs []cluster.Log
	for _, listing := range listings {
		for _, file := range listing.Files {
			if name := getLogName(c.ID, file.Name, file.Size); name != "" && listing.Kind == "LOCAL" {
				log := nodeLog{node, "/ws/v1/node" + dir + "/" + file.Name, file.Size}
				logs = append(logs, cluster.Log{Name: name, Location: node.URL().JoinPath(log.path).String(), Size: file.Size, Open: log.openAt})
			}
		}
	}
	return logs, nil
}

// isLogNotFound matches a NodeManager's error for a container that has not started, or whose logs are aggregated.
// The NodeManager may wrap its NotFoundException, whose message from Hadoop 3.5 on is only the HTTP status.
// With yarn.log.server.web-service.url, it redirects to that server instead.
func isLogNotFound(err error) bool {
	if response, ok := errors.AsType[*hadoop.ResponseError](err); ok {
		return response.Status == http.StatusTemporaryRedirect
	}
	remote, isRemote := errors.AsType[*hadoop.RemoteError](err)
	isWrapped := isRemote && (strings.Contains(remote.Message, "NotFoundException") || remote.Message == "HTTP 404 Not Found")
	return isWrapped || hadoop.IsNotFound(err)
}

type nodeLog struct {
	node *hadoop.Service
	path string
	size int64
}

// logGrowthMargin is how many bytes a log may grow after its listing without a second request.
const logGrowthMargin = 64 << 10

// openAt requests the tail of the file, since a NodeManager accepts no offset.
func (l nodeLog) openAt(ctx context.Context, offset int64) (io.ReadCloser, error) {
	for size := l.size; ; {
		last := max(0, size-offset) + logGrowthMargin
		response, err := l.node.Do(ctx, hadoop.Request{Path: l.path, Query: url.Values{"size": {fmt.Sprint(-last)}}})
		if isLogNotFound(err) {
			return nil, fmt.Errorf("the NodeManager no longer has %s; try again when YARN has aggregated it (%w)", l.path, err)
		}
		if err != nil {
			return nil, err
		}
		body := bufio.NewReader(response.Body)
		if size, err = readLogHeader(body); err != nil {
			return nil, errors.Join(fmt.Errorf("read %s: %w", l.path, err), response.Body.Close())
		}
		if start := max(0, size-last); start <= offset {
			return openSection(body, response.Body, min(offset, size)-start, size-offset)
		}
		response.Body.Close()
	}
}

func readLogHeader(body *bufio.Reader) (size int64, err error) {
	for {
		line, err := body.ReadString('\n')
		if err != nil || line == "LogContents:\n" {
			return size, err
		}
		if length, ok := strings.CutPrefix(line, "LogLength:"); ok {
			if size, err = strconv.ParseInt(strings.TrimSpace(length), 10, 64); err != nil {
				return 0, err
			}
		}
	}
}

// openSection returns length bytes of stream, after the first skip bytes.
func openSection(stream io.Reader, closer io.Closer, skip, length int64) (io.ReadCloser, error) {
	if _, err := io.CopyN(io.Discard, stream, skip); err != nil {
		return nil, errors.Join(err, closer.Close())
	}
	return struct {
		io.Reader
		io.Closer
	}{io.LimitReader(stream, length), closer}, nil
}

package yarn

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"drey/internal/cluster"
	"drey/internal/concurrent"
	"drey/internal/hadoop"
	"drey/internal/storage"
	"drey/test/hadooptest"
	"drey/test/tier"
)

// TestRealHadoopWithSiteSettings covers settings that production clusters have and the other tests' Hadoop lacks.
func TestRealHadoopWithSiteSettings(t *testing.T) {
	tier.RequireExtended(t)
	logServer := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { t.Errorf("drey requested %s", r.URL) }))
	defer logServer.Close()
	running, err := hadooptest.Start(t.Context(), hadooptest.Options{Kerberos: true, HighAvailability: true, Settings: map[string]string{
		"hadoop.security.auth_to_local":                     `RULE:[2:$1](outsider)s/.*/wrong/ RULE:[1:$1@$0](out.*@DREY\.TEST)s/^(...)(.*)@.*/$2X$1/L DEFAULT`,
		"fs.viewfs.mounttable.view.link./logs":              "hdfs://pair/tmp/logs",
		"yarn.log-aggregation.TFile.remote-app-log-dir":     "viewfs://view/logs/custom",
		"yarn.nodemanager.log-aggregation.compression-type": "gz",
		"yarn.log.server.web-service.url":                   logServer.URL,
		"dfs.ha.tail-edits.period":                          "3600s",
	}})
	requireNoError(t, err)
	defer func() { requireNoError(t, running.Stop()) }()
	y := newRealYARN(t, running, hadooptest.Owner)

	t.Run("auth_to_local", func(t *testing.T) {
		conf := newRealYARN(t, running, hadooptest.NonMember).conf
		nameNode, err := conf.NameNode("hdfs", "")
		requireNoError(t, err)
		var home string
		requireNoError(t, nameNode.Call(t.Context(), hadoop.Request{Path: "/webhdfs/v1/", Query: url.Values{"op": {"GETHOMEDIRECTORY"}}}, "Path", &home))
		if home != "/user/siderxout" || home != "/user/"+conf.User {
			t.Errorf("drey's user is %s, and the NameNode's home directory %s, expected siderxout", conf.User, home)
		}
	})

	t.Run("compressed logs on ViewFS", func(t *testing.T) {
		requireNoError(t, running.Mkdir(t.Context(), "/tmp/logs/custom", "", "", 0o777))
		instance := y.submitCommand(t, "seq 200000 > <LOG_DIR>/jobmanager.log; echo last > <LOG_DIR>/jobmanager.out")
		ctx, cancel := context.WithTimeout(t.Context(), 90*time.Second)
		defer cancel()
		if concurrent.WaitUntil(ctx, time.Second, func() (bool, error) {
			logs, _ := y.ListLogs(ctx, instance) // A container that is starting has none.
			return slices.ContainsFunc(logs, func(log cluster.Log) bool { return strings.HasPrefix(log.Location, "yarn logs") }), nil
		}) != nil {
			nodeManagerLog, _ := os.ReadFile(running.LogFile(hadooptest.NodeManager))
			t.Fatalf("no aggregated logs: %s\n%s", y.readLog(t, instance, "yarn.errors", 0), nodeManagerLog[max(0, len(nodeManagerLog)-20000):])
		}
		if log := y.readLog(t, instance, "jobmanager.log", 2); strings.Count(log, "\n") != 199999 || !strings.HasSuffix(log, "\n200000\n") {
			t.Errorf("jobmanager.log has %d lines after the first, expected 199999", strings.Count(log, "\n"))
		}
		if out, failure := y.readLog(t, instance, "jobmanager.out", 0), y.readLog(t, instance, "yarn.errors", 0); out != "last\n" || failure != "" {
			t.Errorf("jobmanager.out is %q, and yarn.errors %q", out, failure)
		}

		masters, err := y.resourceManager.listMasterContainers(t.Context(), instance.ID)
		requireNoError(t, err)
		node, err := y.conf.NodeManager(masters[0].getNodeAddress())
		requireNoError(t, err)
		_, err = nodeLog{node: node, path: "/ws/v1/node/containers/container_1_0001_01_000001/logs/jobmanager.log"}.openAt(t.Context(), 0)
		if !isLogNotFound(err) || !strings.Contains(err.Error(), "307") {
			t.Errorf("a log that the NodeManager lacks gives %v, expected a recognized redirect", err)
		}
		masters[0].ID = "container_1_0001_01_000001"
		if logs, err := y.listContainerLogs(t.Context(), masters[0]); len(logs) > 0 || err != nil {
			t.Errorf("a container that the NodeManager lacks has %v, %v", logs, err)
		}
	})

	t.Run("observer NameNode", func(t *testing.T) {
		_, err := running.FailOver(t.Context(), hadooptest.NameNode)
		requireNoError(t, err)
		sitePath := filepath.Join(running.ConfDir, "hdfs-site.xml")
		site, err := os.ReadFile(sitePath)
		requireNoError(t, err)
		const observerProperty = "<property><name>dfs.namenode.observer.enabled</name><value>true</value></property>"
		requireNoError(t, os.WriteFile(sitePath, []byte(strings.Replace(string(site), "<property>", observerProperty+"<property>", 1)), 0o644))
		requireNoError(t, running.Restart(t.Context(), hadooptest.NameNode))
		const journal = "hdfs:///team/journal"
		requireNoError(t, y.store.MkdirAll(t.Context(), journal))

		// A NodeManager's client makes no check of the server's state.
		observer, err := y.conf.NodeManager(strings.TrimPrefix(running.NameNodeURL, "http://"))
		requireNoError(t, err)
		err = observer.Call(t.Context(), hadoop.Request{Path: "/webhdfs/v1/team/journal", Query: url.Values{"op": {"GETFILESTATUS"}}}, "", new(any))
		if !hadoop.IsNotFound(err) {
			t.Errorf("the observer returned %v, expected a stale \"not found\"", err)
		}
		if _, err := newRealYARN(t, running, hadooptest.Owner).store.Stat(t.Context(), journal); err != nil {
			t.Errorf("a new command does not find the journal: %v", err)
		}
		// Each new command fetches a token that the observer may not have received. Its write then needs one retry.
		writer := newRealYARN(t, running, hadooptest.Owner).store
		if err = writer.Create(t.Context(), journal+"/1", strings.NewReader("record")); errors.Is(err, storage.ErrUnreachable) {
			err = writer.Create(t.Context(), journal+"/1", strings.NewReader("record"))
		}
		requireNoError(t, err)
		if content, err := storage.ReadFile(t.Context(), newRealYARN(t, running, hadooptest.Owner).store, journal+"/1"); string(content) != "record" {
			t.Errorf("a new command reads %q, %v", content, err)
		}
		if _, err := y.store.List(t.Context(), running.WebHDFS+"/team"); err == nil || !strings.Contains(err.Error(), "observer") {
			t.Errorf("a listing at the observer's own address gives %v", err)
		}
	})
}

// submitCommand runs a shell command as an application master, with only the tokens of the aggregated logs' root.
func (y realYARN) submitCommand(t *testing.T, command string) cluster.Instance {
	tokens, err := y.conf.FetchTokens(t.Context(), y.getAggregatedLogRoot())
	if len(tokens) != 1 {
		t.Fatalf("got %d tokens and %v, expected 1", len(tokens), err)
	}
	manager, err := y.conf.ResourceManager()
	requireNoError(t, err)
	var id string
	requireNoError(t, manager.Call(t.Context(), hadoop.Request{Method: http.MethodPost, Path: "/ws/v1/cluster/apps/new-application"}, "application-id", &id))
	response, err := manager.Do(t.Context(), hadoop.Request{Method: http.MethodPost, Path: "/ws/v1/cluster/apps", JSON: object{
		"application-id": id, "application-name": t.Name(), "max-app-attempts": 1, "resource": object{"memory": 128, "vCores": 1},
		"am-container-spec": object{
			"commands":    object{"command": command},
			"credentials": object{"tokens": object{"entry": []object{{"key": tokens[0].Service, "value": tokens[0].Secret}}}},
		},
	}})
	requireNoError(t, err)
	requireNoError(t, response.Body.Close())
	return cluster.Instance{ID: id}
}

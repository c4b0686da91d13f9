package hdfs_test

import (
	"errors"
	"fmt"
	"io/fs"
	"strconv"
	"strings"
	"testing"

	"drey/internal/hadoop"
	"drey/internal/storage"
	"drey/internal/storage/hdfs"
	"drey/internal/storage/hdfs/hdfstest"
	"drey/internal/storage/storagetest"
	"drey/test/hadooptest"
)

const pageSize = 10

func openStore(t *testing.T, env func(string) (string, bool), root string) storage.Store {
	t.Helper()
	conf, err := hadoop.Load(env)
	requireNoError(t, err)
	scheme, authority, _ := storage.Split(root)
	store, err := hdfs.New(conf, scheme, authority, root)
	requireNoError(t, err)
	return store
}

func requireNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func createFile(t *testing.T, store storage.Store, path string) error {
	return store.Create(t.Context(), path, strings.NewReader("content"))
}

func TestFakeNameNode(t *testing.T) {
	storagetest.Run(t, func(t *testing.T) storagetest.Fixture {
		server := hdfstest.Start()
		t.Cleanup(server.Close)
		root := server.GetURI("/state")
		requireNoError(t, server.OpenStore(t, root).MkdirAll(t.Context(), root))
		getName := func(path string) string { return strings.TrimPrefix(path, server.GetURI("")) }
		return storagetest.Fixture{
			Store: server.OpenStore(t, root), Root: root, IsSuperuser: true,
			Chmod: func(path string, mode fs.FileMode) error { server.Chmod(getName(path), mode); return nil },
			Mode:  func(path string) (fs.FileMode, error) { return server.GetMode(getName(path)), nil },
		}
	})
}

func TestRealNameNode(t *testing.T) {
	if testing.Short() {
		t.Skip("starts HDFS")
	}
	cluster, err := hadooptest.Start(t.Context(), hadooptest.Options{
		HDFSOnly: true,
		Settings: map[string]string{"dfs.ls.limit": strconv.Itoa(pageSize)},
	})
	requireNoError(t, err)
	defer func() { requireNoError(t, cluster.Stop()) }()
	openAs := func(user, root string) storage.Store { return openStore(t, cluster.LookupAs(user), root) }

	rootCount := 0
	for name, prefix := range map[string]string{"hdfs": "hdfs://", "webhdfs": cluster.WebHDFS} {
		t.Run(name, func(t *testing.T) {
			storagetest.Run(t, func(t *testing.T) storagetest.Fixture {
				rootCount++
				root := fmt.Sprint("/state ", rootCount)
				requireNoError(t, cluster.Mkdir(t.Context(), root, hadooptest.Owner, hadooptest.Team, 0o700))
				return storagetest.Fixture{
					Store:    openAs(hadooptest.Owner, prefix+root),
					Root:     prefix + root,
					PageSize: pageSize,
					Chmod: func(path string, mode fs.FileMode) error {
						return cluster.Chmod(t.Context(), strings.TrimPrefix(path, prefix), mode)
					},
					Mode: func(path string) (fs.FileMode, error) {
						return cluster.GetMode(t.Context(), strings.TrimPrefix(path, prefix))
					},
				}
			})
		})
	}

	root := cluster.HDFS + "/team"
	owner := openAs(hadooptest.Owner, root)
	t.Run("a colleague takes over", func(t *testing.T) {
		requireNoError(t, createFile(t, owner, root+"/job/journal/1"))
		_, err := storage.ReadFile(t.Context(), openAs(hadooptest.NonMember, root), root+"/job/journal/1")
		if !errors.Is(err, fs.ErrPermission) || !strings.Contains(err.Error(), "HADOOP_USER_NAME") {
			t.Errorf("an outsider's read = %v, expected a denial with its fix", err)
		}
		colleague := openAs(hadooptest.Teammate, root)
		_, err = storage.ReadFile(t.Context(), colleague, root+"/job/journal/1")
		requireNoError(t, err)
		requireNoError(t, createFile(t, colleague, root+"/job/journal/2"))
		_, err = storage.ReadFile(t.Context(), owner, root+"/job/journal/2")
		requireNoError(t, err)
		requireNoError(t, colleague.RemoveAll(t.Context(), root+"/job"))
	})

	t.Run("safe mode", func(t *testing.T) {
		requireNoError(t, owner.MkdirAll(t.Context(), root+"/old"))
		requireNoError(t, cluster.SetSafeMode(t.Context(), true))
		for _, path := range []string{"/old/file", "/new/file"} {
			if err := createFile(t, owner, root+path); err == nil || !strings.Contains(err.Error(), "dfsadmin -safemode") {
				t.Errorf("Create(%s) = %v, expected the cause and the fix", path, err)
			}
		}
	})

	t.Run("unreachable NameNode", func(t *testing.T) {
		cluster.Kill(hadooptest.NameNode)
		if _, err := owner.List(t.Context(), root); !errors.Is(err, storage.ErrUnreachable) || errors.Is(err, fs.ErrNotExist) {
			t.Errorf("List = %v, expected storage.ErrUnreachable", err)
		}
	})
}

// Package zookeeper checks a quorum and deletes node trees. It does not authenticate.
package zookeeper

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/go-zookeeper/zk"
)

const (
	connectTimeout = 5 * time.Second
	sessionTimeout = 10 * time.Second
)

// ErrInUse means that a tree contains an ephemeral node of a live client.
var ErrInUse = errors.New("a live client has an ephemeral node in the tree")

// runInSession connects to quorum, which has the form host:port,host:port/root, and calls operation with that root.
func runInSession(ctx context.Context, quorum string, operation func(conn *zk.Conn, root string) error) error {
	hosts, root, _ := strings.Cut(quorum, "/")
	servers := strings.FieldsFunc(hosts, func(r rune) bool { return r == ',' || r == ' ' })
	// The client fails altogether if one host does not resolve.
	servers = slices.DeleteFunc(zk.FormatServers(servers), func(server string) bool {
		host, _, _ := net.SplitHostPort(server)
		_, err := net.DefaultResolver.LookupHost(ctx, host)
		return err != nil
	})
	if len(servers) == 0 {
		return fmt.Errorf("no host name of the ZooKeeper quorum %s resolves", quorum)
	}
	conn, events, err := zk.Connect(servers, sessionTimeout, zk.WithLogger(slog.NewLogLogger(slog.DiscardHandler, slog.LevelError)))
	if err != nil {
		return fmt.Errorf("ZooKeeper at %s: %w", quorum, err)
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, conn.Close)()
	for timeout := time.After(connectTimeout); conn.State() != zk.StateHasSession; {
		select {
		case <-events:
		case <-ctx.Done():
			return ctx.Err()
		case <-timeout:
			return fmt.Errorf("ZooKeeper at %s does not respond", quorum)
		}
	}
	if err = operation(conn, "/"+root); errors.Is(err, zk.ErrNoAuth) {
		err = fs.ErrPermission
	}
	if err != nil {
		return fmt.Errorf("ZooKeeper at %s: %w", quorum, err)
	}
	return nil
}

// Check opens a session, which takes a majority of the servers.
func Check(ctx context.Context, quorum string) error {
	return runInSession(ctx, quorum, func(*zk.Conn, string) error { return nil })
}

// RemoveAll deletes the tree at node, if it exists. With onlyIfUnused it deletes nothing if the result is ErrInUse.
func RemoveAll(ctx context.Context, quorum, node string, onlyIfUnused bool) error {
	return runInSession(ctx, quorum, func(conn *zk.Conn, root string) error {
		nodes, isInUse, err := listTree(conn, path.Join(root, node))
		if err != nil {
			return err
		}
		if isInUse && onlyIfUnused {
			return ErrInUse
		}
		for _, node := range slices.Backward(nodes) {
			if err := conn.Delete(node, -1); err != nil && !errors.Is(err, zk.ErrNoNode) {
				return err
			}
		}
		return nil
	})
}

// listTree lists a tree, parents first.
func listTree(conn *zk.Conn, root string) (nodes []string, isInUse bool, err error) {
	nodes = []string{root}
	for i := 0; i < len(nodes); i++ {
		children, stat, err := conn.Children(nodes[i])
		if errors.Is(err, zk.ErrNoNode) {
			continue
		}
		if err != nil {
			return nil, false, err
		}
		isInUse = isInUse || stat.EphemeralOwner != 0
		for _, child := range children {
			nodes = append(nodes, path.Join(nodes[i], child))
		}
	}
	return nodes, isInUse, nil
}

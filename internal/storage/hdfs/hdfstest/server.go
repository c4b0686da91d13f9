// Package hdfstest is an in-memory WebHDFS server that counts requests. It enforces no permissions.
package hdfstest

import (
	"encoding/json"
	"io"
	"io/fs"
	"maps"
	"net/http"
	"net/http/httptest"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"drey/internal/hadoop"
	"drey/internal/storage"
	"drey/internal/storage/hdfs"
)

const dataNodeParameter = "datanode"

// Server is a NameNode and a DataNode at one address.
type Server struct {
	*httptest.Server
	mutex       sync.Mutex
	root        *inode
	lastInodeID int64
	requests    []string
}

type inode struct {
	PathSuffix       string `json:"pathSuffix"`
	Type             string `json:"type"`
	Length           int    `json:"length"`
	ModificationTime int64  `json:"modificationTime"`
	Permission       string `json:"permission"`
	FileID           int64  `json:"fileId"`
	ChildrenNum      int    `json:"childrenNum"`
	content          []byte
	// children is nil for a file.
	children map[string]*inode
}

// remoteException is the class name of a Hadoop exception, a space and its message.
type remoteException string

const (
	notFound        remoteException = "FileNotFoundException File does not exist"
	notAFile        remoteException = "FileNotFoundException Path is not a file"
	notADirectory   remoteException = "ParentNotDirectoryException Parent path is not a directory"
	alreadyExisting remoteException = "FileAlreadyExistsException rename destination already exists"
)

// Start returns a server with an empty file system.
func Start() *Server {
	s := &Server{}
	s.root = s.newDirectory("755")
	s.Server = httptest.NewServer(http.HandlerFunc(s.handleRequest))
	return s
}

// GetURI returns the webhdfs:// form of an absolute path.
func (s *Server) GetURI(name string) string { return "webhdfs://" + s.Listener.Addr().String() + name }

// OpenStore returns a new client of the server.
func (s *Server) OpenStore(t *testing.T, stateRoot string) storage.Store {
	t.Helper()
	env := map[string]string{"HADOOP_CONF_DIR": t.TempDir(), "HADOOP_USER_NAME": "owner"}
	conf, err := hadoop.Load(func(name string) (string, bool) { value, ok := env[name]; return value, ok })
	if err != nil {
		t.Fatal(err)
	}
	store, err := hdfs.New(conf, "webhdfs", s.Listener.Addr().String(), stateRoot)
	if err != nil {
		t.Fatal(err)
	}
	return store
}

// TakeRequests returns the operation and the path of each request to the NameNode since the previous call.
func (s *Server) TakeRequests() (requests []string) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	requests, s.requests = s.requests, nil
	return requests
}

// CorruptFile zeroes the content at an existing absolute path and changes no status, like the loss of a block.
func (s *Server) CorruptFile(name string) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	node, _ := s.findInode(name)
	clear(node.content)
}

// Chmod sets the mode of an existing absolute path.
func (s *Server) Chmod(name string, mode fs.FileMode) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	node, _ := s.findInode(name)
	node.Permission = strconv.FormatUint(uint64(mode), 8)
}

// GetMode returns the mode of an existing absolute path.
func (s *Server) GetMode(name string) fs.FileMode {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	node, _ := s.findInode(name)
	mode, _ := strconv.ParseUint(node.Permission, 8, 32)
	return fs.FileMode(mode)
}

func (s *Server) handleRequest(w http.ResponseWriter, r *http.Request) {
	content, err := io.ReadAll(r.Body)
	if err != nil || r.URL.Path == "/isActive" {
		return
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	name, query := strings.TrimPrefix(r.URL.Path, "/webhdfs/v1"), r.URL.Query()
	if operation := query.Get("op"); !query.Has(dataNodeParameter) {
		s.requests = append(s.requests, operation+" "+name)
		if operation == "OPEN" || operation == "CREATE" {
			http.Redirect(w, r, s.URL+r.URL.RequestURI()+"&"+dataNodeParameter, http.StatusTemporaryRedirect)
			return
		}
	}
	if exception := s.executeOperation(w, r, name, content); exception != "" {
		class, message, _ := strings.Cut(string(exception), " ")
		if class == "FileNotFoundException" {
			w.WriteHeader(http.StatusNotFound)
		} else {
			w.WriteHeader(http.StatusForbidden)
		}
		writeField(w, "RemoteException", map[string]string{"exception": class, "message": message})
	}
}

func writeField(w io.Writer, field string, value any) {
	_ = json.NewEncoder(w).Encode(map[string]any{field: value}) // The client reports a truncated response.
}

func (s *Server) executeOperation(w http.ResponseWriter, r *http.Request, name string, content []byte) remoteException {
	query := r.URL.Query()
	node, exception := s.findInode(name)
	switch operation := query.Get("op"); {
	case operation == "MKDIRS":
		if exception = s.createDirectory(name, query.Get("permission")); exception == "" {
			writeField(w, "boolean", true)
		}
	case operation == "CREATE":
		if exception = s.linkInode(name, s.newFile(query.Get("permission"), content)); exception == "" {
			w.WriteHeader(http.StatusCreated)
		}
	case operation == "DELETE":
		s.unlinkInode(name)
		writeField(w, "boolean", node != nil)
		return ""
	case node == nil:
	case operation == "RENAME":
		return s.renameInode(node, name, query.Get("destination"), query.Get("renameoptions") == "OVERWRITE")
	case operation == "GETFILESTATUS":
		writeField(w, "FileStatus", node)
	case operation == "LISTSTATUS":
		writeField(w, "FileStatuses", map[string]any{"FileStatus": node.listChildren()})
	case node.children != nil:
		return notAFile
	default:
		_, _ = w.Write(node.content) // The client reports a truncated response.
	}
	return exception
}

func (n *inode) listChildren() []inode {
	if n.children == nil {
		return []inode{*n}
	}
	children := []inode{}
	for _, name := range slices.Sorted(maps.Keys(n.children)) {
		child := *n.children[name]
		child.PathSuffix = name
		children = append(children, child)
	}
	return children
}

func (s *Server) findInode(name string) (*inode, remoteException) {
	node := s.root
	for segment := range strings.FieldsFuncSeq(name, func(r rune) bool { return r == '/' }) {
		if node.children == nil {
			return nil, notADirectory
		}
		if node = node.children[segment]; node == nil {
			return nil, notFound
		}
	}
	return node, ""
}

func (s *Server) newFile(permission string, content []byte) *inode {
	s.lastInodeID++
	return &inode{Type: "FILE", Length: len(content), ModificationTime: time.Now().UnixMilli(), Permission: permission, FileID: s.lastInodeID, content: content}
}

func (s *Server) newDirectory(permission string) *inode {
	node := s.newFile(permission, nil)
	node.Type, node.children = "DIRECTORY", map[string]*inode{}
	return node
}

// linkInode adds node at name. As on HDFS, an implicit parent directory gets the permissions of its own parent.
func (s *Server) linkInode(name string, node *inode) remoteException {
	parent, exception := s.findInode(path.Dir(name))
	if exception == notFound {
		parent = s.newDirectory("")
		exception = s.linkInode(path.Dir(name), parent)
	}
	if exception != "" {
		return exception
	}
	if parent.children == nil {
		return notADirectory
	}
	if node.Permission == "" {
		node.Permission = parent.Permission
	}
	parent.children[path.Base(name)] = node
	parent.recordChange()
	return ""
}

func (s *Server) unlinkInode(name string) {
	if parent, _ := s.findInode(path.Dir(name)); parent != nil && parent.children[path.Base(name)] != nil {
		delete(parent.children, path.Base(name))
		parent.recordChange()
	}
}

// recordChange updates a directory's status. A real NameNode is too slow for two writes to share a millisecond.
func (n *inode) recordChange() {
	n.ChildrenNum, n.ModificationTime = len(n.children), max(time.Now().UnixMilli(), n.ModificationTime+1)
}

func (s *Server) createDirectory(name, permission string) remoteException {
	switch node, _ := s.findInode(name); {
	case node == nil:
		return s.linkInode(name, s.newDirectory(permission))
	case node.children == nil:
		return alreadyExisting
	}
	return ""
}

func (s *Server) renameInode(node *inode, source, destination string, overwrites bool) remoteException {
	if existing, _ := s.findInode(destination); existing != nil && !overwrites {
		return alreadyExisting
	}
	s.unlinkInode(source)
	return s.linkInode(destination, node)
}

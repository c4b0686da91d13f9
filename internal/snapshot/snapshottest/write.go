// Package snapshottest writes snapshots for tests and benchmarks, in the format of Flink 2.1 and later.
package snapshottest

import (
	"bytes"
	"cmp"
	"context"
	"encoding/hex"
	"fmt"
	"strings"

	"drey/internal/snapshot"
	"drey/internal/storage"
)

// Snapshot describes a snapshot to write.
type Snapshot struct {
	ID int64
	// Kind is a checkpoint unless set.
	Kind snapshot.Kind
	// Backend shapes the keyed handles: RocksDB's unless set. CanonicalBackend also makes a savepoint canonical.
	Backend   snapshot.Backend
	Operators []Operator
}

// Operator has one subtask, which holds keyed state unless it is Stateless.
type Operator struct {
	UID, Name string
	// ID is the hash of UID unless set.
	ID string
	// Parallelism and MaxParallelism are 1 and 128 unless set.
	Parallelism, MaxParallelism int
	Stateless                   bool
	// Files are in the snapshot's directory if their path is a bare name. As in Flink, file names must be unique.
	Files []snapshot.File
	// InlineHandles is the number of additional handles, each with InlineSize bytes inside the metadata.
	InlineHandles, InlineSize int
	// Database is the UUID of the RocksDB instance, which a restore inherits.
	Database string
	// InFlight adds the records of an unaligned checkpoint.
	InFlight bool
}

// Write creates a snapshot's files, unless they exist, and then its metadata in dir.
func Write(ctx context.Context, store storage.Store, dir string, s Snapshot) error {
	for _, operator := range s.Operators {
		for _, file := range operator.Files {
			path := file.Path
			if isRelative(path) {
				path = storage.Join(dir, path)
			}
			if _, err := store.Stat(ctx, path); err == nil {
				continue
			}
			if err := store.Create(ctx, path, bytes.NewReader(make([]byte, file.Size))); err != nil {
				return err
			}
		}
	}
	return store.Create(ctx, storage.Join(dir, snapshot.MetadataName), bytes.NewReader(s.Metadata()))
}

// NewLargeCheckpoint returns a checkpoint whose metadata has about the given size and number of handles. Every other handle names
// a file in sharedDir, and the rest are inline.
func NewLargeCheckpoint(sharedDir string, handles, size int) Snapshot {
	const operators, handleOverhead = 100, 80
	filesPerOperator := handles / operators / 2
	s := Snapshot{ID: 1}
	for i := range operators {
		operator := Operator{UID: fmt.Sprint("operator-", i), InlineHandles: filesPerOperator, InlineSize: max(2*(size/handles-handleOverhead), 0)}
		for j := range filesPerOperator {
			name := fmt.Sprintf("%08x-0000-4000-8000-%012x", i, j)
			operator.Files = append(operator.Files, snapshot.File{Path: storage.Join(sharedDir, name), Size: 1})
		}
		s.Operators = append(s.Operators, operator)
	}
	return s
}

func isRelative(path string) bool { return !strings.Contains(path, "/") }

// Metadata returns the content of the snapshot's _metadata, which Flink's own loader accepts.
func (s Snapshot) Metadata() []byte {
	var e encoder
	e.writeValues(0x4960672D, 6, s.ID, 0, len(s.Operators)) // magic, version, id, master states, operators
	for _, operator := range s.Operators {
		e.writeOperator(operator, s.Backend)
	}
	e.writeProperties(s)
	return e.Bytes()
}

// Handle codes.
const (
	noHandle        byte = 0
	inlineStream    byte = 1
	absoluteStream  byte = 2
	relativeStream  byte = 6
	canonicalHandle byte = 7
	databaseHandle  byte = 11
	heapHandle      byte = 12

	inputChannel byte = 1
)

func (e *encoder) writeOperator(o Operator, backend snapshot.Backend) {
	id, err := hex.DecodeString(cmp.Or(o.ID, snapshot.OperatorID(o.UID)))
	if err != nil || len(id) != 16 {
		panic(fmt.Sprintf("operator id %q is not 32 hex digits", o.ID))
	}
	e.writeValues(o.Name, o.UID, id, cmp.Or(o.Parallelism, 1), cmp.Or(o.MaxParallelism, 128), noHandle)
	e.writeValues(1, 0, 0, 0) // one subtask, its index, no managed and no raw operator state
	switch {
	case o.Stateless:
		e.writeValues(noHandle)
	case backend == snapshot.HeapBackend:
		e.writeKeyGroupsHandle(heapHandle, o)
		e.writeValues("handle")
	case backend == snapshot.CanonicalBackend:
		e.writeKeyGroupsHandle(canonicalHandle, o)
	default:
		e.writeDatabaseHandle(o)
	}
	e.writeValues(noHandle) // raw keyed state
	if o.InFlight {
		e.writeValues(1, inputChannel, 0, 0, 0, 1, int64(0), int64(1)) // subtask, gate, channel, offsets, size
		e.writeInlineHandle(1)
	} else {
		e.writeValues(0)
	}
	e.writeValues(0) // output channels
}

func (e *encoder) writeKeyGroupsHandle(code byte, o Operator) {
	if len(o.Files)+o.InlineHandles > 1 {
		panic("only RocksDB's handle names several streams")
	}
	e.writeValues(code, 0, 1, int64(0)) // one key group and its offset
	if len(o.Files) == 1 {
		e.writeFileHandle(o.Files[0])
	} else {
		e.writeInlineHandle(o.InlineSize)
	}
}

func (e *encoder) writeDatabaseHandle(o Operator) {
	e.writeValues(databaseHandle, int64(1), o.Database, 0, 1, int64(0)) // checkpoint id, key groups, bytes uploaded
	e.writeInlineHandle(1)
	e.writeValues(len(o.Files) + o.InlineHandles)
	for i, file := range o.Files {
		e.writeValues(fmt.Sprintf("%06d.sst", i))
		e.writeFileHandle(file)
	}
	for i := range o.InlineHandles {
		e.writeValues(fmt.Sprintf("%06d.sst", len(o.Files)+i))
		e.writeInlineHandle(o.InlineSize)
	}
	e.writeValues(0, "handle") // private files, handle id
}

func (e *encoder) writeFileHandle(file snapshot.File) {
	if isRelative(file.Path) {
		e.writeValues(relativeStream, file.Path, file.Size)
	} else {
		e.writeValues(absoluteStream, file.Size, storage.URI(file.Path))
	}
}

func (e *encoder) writeInlineHandle(size int) {
	e.writeValues(inlineStream, "inline", size, make([]byte, size))
}

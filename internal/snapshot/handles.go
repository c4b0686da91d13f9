package snapshot

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"drey/internal/storage"
)

// Handle codes. They share one numbering, which Flink extends without a new format version.
const (
	noHandle = 0

	inlineStream       = 1
	absoluteStream     = 2
	keyGroupsStream    = 3
	relativeStream     = 6
	segmentStream      = 15
	emptySegmentStream = 16

	plainOperatorHandle   = 4
	mergingOperatorHandle = 17

	oldKeyGroupsHandle   = 3
	oldDatabaseHandle    = 5
	canonicalHandle      = 7
	oldChangelogHandle   = 8
	inlineChangesHandle  = 9
	oldChangeFilesHandle = 10
	databaseHandle       = 11
	keyGroupsHandle      = 12
	changeFilesHandle    = 13
	changelogHandle      = 14
)

// Channel handles have a numbering of their own.
const (
	plainInput = iota + 1
	plainOutput
	mergedInput
	mergedOutput
)

// readStreamHandle reads the only kind of handle that references a file. The result has no path if there is no stream.
func (p *parser) readStreamHandle() (s fileRange) {
	switch code := p.readUint8(); code {
	case noHandle, emptySegmentStream:
	case inlineStream:
		p.recordWriterJob(p.readUTF())
		s.path, s.size = p.path, p.skipList(1)
		s.start = p.offset - s.size
	case absoluteStream:
		size := p.readInt64()
		s = p.requireFileRange(p.normalizePath(p.readPath()), 0, size)
	case relativeStream:
		s = p.requireFileRange(storage.Join(p.dir, p.readUTF()), 0, p.readInt64())
	case segmentStream:
		start, size := p.readInt64(), p.readInt64()
		p.skipBytes(4) // scope
		s = p.requireFileRange(p.normalizePath(p.readPath()), start, size)
		p.skipUTF() // logical file id
	case keyGroupsStream:
		p.readNested(func() { s = p.readKeyGroups() })
	default:
		p.failUnsupported("stream handle", code)
	}
	return s
}

// requireFileRange records that a byte range of a file must exist. Flink writes a size of -1 if it is unknown.
func (p *parser) requireFileRange(path string, start, size int64) fileRange {
	if size < -1 || start < 0 || start+max(size, 0) < 0 {
		p.failf("the file is corrupt: it references %d bytes at offset %d of %s", size, start, path)
	}
	size = max(size, 0)
	p.minFileSizes[path] = max(p.minFileSizes[path], start+size)
	return fileRange{path, start, size}
}

// normalizePath caches by directory, because a snapshot has few directories and many files.
func (p *parser) normalizePath(file string) string {
	dir, name := path.Split(file)
	normalized, ok := p.normalizedDirs[dir]
	if !ok {
		p.recordWriterJob(dir)
		normalized = strings.TrimSuffix(p.normalizeDirectory(dir), "/")
		p.normalizedDirs[dir] = normalized
	}
	return normalized + "/" + name
}

// normalizeDirectory gives dir the scheme and authority of the snapshot's own path, if both certainly name the same store.
func (p *parser) normalizeDirectory(dir string) string {
	scheme, authority, name := storage.Split(dir)
	if scheme == "" {
		return name
	}
	if isS3(scheme) && isS3(p.scheme) {
		scheme = p.scheme
	}
	if scheme == p.scheme {
		authority = cmp.Or(authority, p.authority)
	}
	return scheme + "://" + authority + name
}

func isS3(scheme string) bool { return scheme == "s3" || scheme == "s3a" || scheme == "s3p" }

// recordWriterJob records the Flink job id in a stream's path. An inline stream is named by the path it would have had.
func (p *parser) recordWriterJob(path string) {
	previous := ""
	for name := range strings.SplitSeq(path, "/") {
		if isRunSubdirectory(name) && isJobID(previous) {
			p.writerJobIDs.add(previous)
		}
		previous = name
	}
}

func (p *parser) readKeyGroups() fileRange {
	p.skipBytes(4) // first key group
	p.skipList(8)
	return p.readStreamHandle()
}

// namedState is a list, union or broadcast state, and the offsets of its elements in the handle's stream.
type namedState struct {
	State
	offsets []int64
}

func (p *parser) readOperatorHandle() {
	code := p.readUint8()
	if code == noHandle {
		return
	}
	if code != plainOperatorHandle && code != mergingOperatorHandle {
		p.failUnsupported("operator state handle", code)
	}
	var states []namedState
	p.readList(func() { states = append(states, p.readNamedState()) })
	if code == mergingOperatorHandle {
		p.mergingDirs.add(storage.Base(p.readPath())) // task-owned
		p.mergingDirs.add(storage.Base(p.readPath())) // shared
		p.skipBytes(1)                                // whether it is empty
	}
	stream := p.readStreamHandle()
	p.addHandle(stream.size)

	// A state ends where the next begins, so sizes come from walking the stream backwards.
	slices.SortStableFunc(states, func(a, b namedState) int { return slices.Compare(a.offsets, b.offsets) })
	end := stream.size
	for _, state := range slices.Backward(states) {
		start := end
		if len(state.offsets) > 0 {
			start = min(max(state.offsets[0], 0), end)
		}
		p.addStateSize(state.State, end-start)
		if mayHoldOffsets(state.Name) && len(state.offsets) > 0 {
			p.operator.splits = append(p.operator.splits, stateList{state.Name, stream, append(state.offsets, end)})
		}
		end = start
	}
}

func (p *parser) readNamedState() (state namedState) {
	state.Name = p.readUTF()
	kinds := []StateKind{ListState, UnionState, BroadcastState}
	if mode := p.readUint8(); mode < len(kinds) {
		state.Kind = kinds[mode]
	} else {
		p.failUnsupported("operator state mode", mode)
	}
	elements := p.readCount(8)
	kept := min(elements, 1)
	if mayHoldOffsets(state.Name) {
		kept = elements
	}
	state.offsets = make([]int64, 0, kept)
	p.readItems(kept, func() { state.offsets = append(state.offsets, p.readInt64()) })
	p.skipBytes((elements - kept) * 8)
	return state
}

func (p *parser) readKeyedHandle(kind StateKind) (size int64, present bool) {
	switch code := p.readUint8(); code {
	case noHandle:
		return 0, false
	case oldKeyGroupsHandle, canonicalHandle, keyGroupsHandle:
		size = p.readKeyGroupsHandle(code, kind)
	case oldDatabaseHandle, databaseHandle:
		size = p.readDatabaseHandle(code)
	case oldChangelogHandle, changelogHandle:
		p.readNested(func() { size = p.readChangelogHandle(code, kind) })
	case inlineChangesHandle:
		size = p.readInlineChangesHandle()
	case oldChangeFilesHandle, changeFilesHandle:
		size = p.readChangeFilesHandle(code)
	default:
		p.failUnsupported("keyed state handle", code)
	}
	return size, true
}

func (p *parser) readKeyGroupsHandle(code int, kind StateKind) int64 {
	stream := p.readKeyGroups()
	if code == keyGroupsHandle {
		p.skipUTF() // handle id
	}
	switch {
	case kind == RawKeyedState: // written by the operator, not by a backend
	case code == canonicalHandle:
		p.recordBackend(CanonicalBackend, stream)
	case p.Version < versionProperties:
		p.recordBackend(UnknownBackend, stream)
	default:
		p.recordBackend(HeapBackend, stream)
	}
	return stream.size
}

// recordBackend prefers a native backend, which restricts a restore, if a rewritten savepoint also has canonical state.
func (p *parser) recordBackend(backend Backend, header fileRange) {
	if p.Backend == NoBackend || p.Backend == CanonicalBackend {
		p.Backend = backend
	}
	p.operator.keyedHeader = cmp.Or(p.operator.keyedHeader, header)
}

func (p *parser) readDatabaseHandle(code int) int64 {
	p.skipBytes(8) // checkpoint id
	// Flink 1.3 wrote the operator's name here, which identifies nothing.
	if id := p.readUTF(); isUUID(id) {
		p.databaseIDs.add(id)
	}
	p.skipBytes(8) // key groups
	if code == databaseHandle {
		p.skipBytes(8) // bytes uploaded
	}
	header := p.readStreamHandle()
	p.recordBackend(RocksDBBackend, header)
	size := header.size
	for range 2 { // shared files, then private ones
		p.readList(func() {
			p.skipUTF() // name inside the database
			size += p.readStreamHandle().size
		})
	}
	if code == databaseHandle {
		p.skipUTF() // handle id
	}
	return size
}

func (p *parser) readChangelogHandle(code int, kind StateKind) (size int64) {
	p.Changelog = true
	p.skipBytes(8) // key groups
	if p.layout != flink114Layout {
		p.skipBytes(8) // bytes uploaded
	}
	for range 2 { // materialized state, then the changes since
		p.readList(func() {
			part, _ := p.readKeyedHandle(kind)
			size += part
		})
	}
	if p.layout != flink114Layout {
		p.skipBytes(8) // materialization id
		if code == changelogHandle {
			p.skipBytes(8) // checkpoint id
		}
		p.skipUTF() // handle id
	}
	return size
}

func (p *parser) readInlineChangesHandle() (size int64) {
	p.skipBytes(24) // key groups, first and last sequence number
	p.readList(func() {
		p.skipBytes(4) // key group
		size += p.skipList(1)
	})
	if p.layout != flink114Layout {
		p.skipUTF() // handle id
	}
	return size
}

func (p *parser) readChangeFilesHandle(code int) int64 {
	p.skipBytes(8) // key groups
	p.readList(func() {
		p.skipBytes(8) // offset
		p.readStreamHandle()
	})
	size := p.readInt64()
	if p.layout != flink114Layout {
		p.skipBytes(8) // bytes uploaded
		p.skipUTF()    // handle id
	}
	if code == changeFilesHandle {
		p.skipUTF() // storage id
	}
	return size
}

func (p *parser) readChannelHandle() {
	code := plainInput
	if p.Version >= versionChannelTypes {
		code = p.readUint8()
	}
	if code < plainInput || code > mergedOutput {
		p.failUnsupported("channel state handle", code)
	}
	if p.layout != flink111Layout {
		p.skipBytes(4) // subtask
	}
	merged := code == mergedInput || code == mergedOutput
	if !merged {
		p.skipBytes(8) // which channel
		p.skipList(8)
	}
	// Many channels share a file, so a channel's size is not its stream's.
	p.addState(InFlightState, p.readInt64())
	p.readStreamHandle()
	if merged {
		p.skipList(1) // which channels
	}
	p.InFlight = true
}

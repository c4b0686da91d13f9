package snapshot

import (
	"cmp"
	"encoding/hex"
	"slices"
	"strings"

	"drey/internal/storage"
)

const (
	fileMagic   = 0x4960672D
	masterMagic = -0x3694E96A // C9 6B 16 96

	// The format versions, each named after the feature that it added.
	versionOperators    = 2 // Flink 1.3
	versionCoordinators = 3 // Flink 1.11
	versionProperties   = 4 // Flink 1.16
	versionNames        = 5 // Flink 2.0
	versionChannelTypes = 6 // Flink 2.1
	newestVersion       = versionChannelTypes

	// maxOperators limits the memory that a corrupt file can allocate.
	maxOperators = 100_000
)

// layout distinguishes the Flink releases that changed a handle of format version 3 without a new version or code.
type layout int

const (
	currentLayout layout = iota
	// flink111Layout has no subtask index in a channel handle.
	flink111Layout
	// flink114Layout has no sizes or ids in a changelog handle.
	flink114Layout
)

// parser follows the grammar of a metadata file, from the file down to the subtask. Handles are in handles.go.
type parser struct {
	*decoder
	*Metadata
	layout layout
	// dir holds the metadata file, in the store that scheme and authority name.
	dir, scheme, authority string
	// minFileSizes holds the minimum size of each referenced file, by path.
	minFileSizes map[string]int64
	// normalizedDirs caches normalizeDirectory.
	normalizedDirs map[string]string
	// visitPath, if set, is called with each absolute path just after it is read, and with the offset of its field.
	visitPath func(start int64, path string)

	operator Operator
	// stateIndexes maps a state of the operator, without its size, to its index in operator.States.
	stateIndexes map[State]int
}

func newParser(d *decoder, m *Metadata, layout layout) *parser {
	m.Kind, m.Backend = UnknownKind, NoBackend
	m.Operators = []Operator{}
	m.mergingDirs, m.writerJobIDs, m.databaseIDs = set[string]{}, set[string]{}, set[string]{}
	p := &parser{decoder: d, Metadata: m, layout: layout, dir: storage.Dir(d.path)}
	p.minFileSizes, p.normalizedDirs = map[string]int64{}, map[string]string{}
	p.scheme, p.authority, _ = storage.Split(d.path)
	return p
}

func readHeader(d *decoder) (version int, id int64) {
	if d.readInt32() != fileMagic {
		d.failf("this is not the metadata of a Flink snapshot, or was written by Flink 1.0")
	}
	switch version = d.readInt32(); {
	case version < 0 || version > newestVersion:
		d.failUnsupported("format version", version)
	case version < versionOperators:
		d.failf("format version %d comes from Flink 1.%d, and drey reads snapshots from Flink 1.3 on; "+
			"restore it with Flink 1.3 and take a savepoint there", version, version+1)
	}
	if id = d.readInt64(); id < 0 {
		d.failf("the file is corrupt: its snapshot id is %d", id)
	}
	return version, id
}

func (p *parser) readMetadata() {
	p.Version, p.ID = readHeader(p.decoder)
	p.readList(p.readMasterState)
	operators := p.readCount(1)
	if operators > maxOperators {
		p.failf("it has %d operators, and drey reads up to %d", operators, maxOperators)
	}
	p.readItems(operators, p.readOperatorState)
	if p.Version >= versionProperties {
		p.readProperties()
	}
	if p.expectEOF(); p.err == nil {
		p.computeSummary()
	}
}

func (p *parser) readMasterState() {
	if p.readInt32() != masterMagic {
		p.failf("the file is corrupt: a master state was expected here")
	}
	p.skipList(1)
}

func (p *parser) readOperatorState() {
	p.operator, p.stateIndexes = Operator{}, map[State]int{}
	op := &p.operator
	if p.Version >= versionNames {
		op.Name, op.UID = p.readUTF(), p.readUTF()
	}
	op.ID = hex.EncodeToString(p.readBytes(16))
	op.Parallelism, op.MaxParallelism = p.readInt32(), p.readInt32()
	if p.Version < versionCoordinators {
		p.skipBytes(4) // chain length
	} else if state := p.readStreamHandle(); state.path != "" {
		p.addState(CoordinatorState, state.size)
	}
	subtasks := p.readInt32()
	op.Finished = subtasks < 0
	p.readItems(int64(subtasks), p.readSubtask)
	p.Operators = append(p.Operators, *op)
}

func (p *parser) readSubtask() {
	if finished := p.readInt32() < 0; finished {
		return
	}
	if p.Version < versionCoordinators {
		p.skipBytes(8) // duration
		p.readList(func() {
			if state := p.readStreamHandle(); state.path != "" {
				p.addState(LegacyState, state.size)
			}
		})
	}
	for range 2 { // managed, then raw
		if p.readInt32() != 0 {
			p.readOperatorHandle()
		}
	}
	for _, kind := range []StateKind{KeyedState, RawKeyedState} {
		if size, present := p.readKeyedHandle(kind); present {
			p.addState(kind, size)
		}
	}
	if p.Version >= versionCoordinators {
		p.readList(p.readChannelHandle) // inputs
		p.readList(p.readChannelHandle) // outputs
	}
}

// addState counts a handle that holds one state without a name.
func (p *parser) addState(kind StateKind, size int64) {
	p.addHandle(size)
	p.addStateSize(State{Kind: kind}, size)
}

func (p *parser) addHandle(size int64) {
	p.operator.HasState = true
	p.operator.Size += size
}

func (p *parser) addStateSize(state State, size int64) {
	index, ok := p.stateIndexes[state]
	if !ok {
		index = len(p.operator.States)
		p.stateIndexes[state] = index
		p.operator.States = append(p.operator.States, state)
	}
	p.operator.States[index].Size += size
}

func (p *parser) readProperties() {
	snapshotType := readJavaObject(p.decoder).getField[javaObject]("checkpointType")
	if snapshotType == nil {
		return
	}
	p.Type, p.Format = Label(snapshotType.getField[string]("name")), Label(snapshotType.getField[string]("formatType"))
	switch snapshotType.getField[string]("postCheckpointAction") {
	case "":
		p.Kind = Checkpoint
	case "NONE":
		p.Kind = Savepoint
	case "SUSPEND":
		p.Kind = StopSavepoint
	case "TERMINATE":
		p.Kind = DrainedSavepoint
	}
}

func (p *parser) computeSummary() {
	slices.SortFunc(p.Operators, func(a, b Operator) int { return cmp.Compare(a.ID, b.ID) })
	p.Size, p.FileCount, p.Files = p.size, len(p.minFileSizes), make([]File, 0, len(p.minFileSizes))
	for path, size := range p.minFileSizes {
		p.Files = append(p.Files, File{path, size})
		p.Size += size
	}
	slices.SortFunc(p.Files, func(a, b File) int { return strings.Compare(a.Path, b.Path) })
}

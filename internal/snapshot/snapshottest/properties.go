package snapshottest

import "drey/internal/snapshot"

// The tags and flags of Java's object serialization.
const (
	javaNull     byte = 0x70
	javaClass    byte = 0x72
	javaObject   byte = 0x73
	javaString   byte = 0x74
	javaEndBlock byte = 0x78
	javaEnum     byte = 0x7E

	serializable byte = 0x02
	enumeration  byte = 0x12
)

const flinkPackage = "org.apache.flink.runtime.checkpoint."

// writeProperties writes the Java object at the end of the file, which holds the snapshot's kind.
func (e *encoder) writeProperties(s Snapshot) {
	e.writeValues(uint32(0xACED0005))
	if s.Kind == snapshot.UnknownKind {
		e.writeValues(javaNull)
		return
	}
	e.beginObject("CheckpointProperties", 2, "checkpointType")
	switch s.Kind {
	case snapshot.Savepoint:
		e.writeSavepointType(s, "Savepoint", "NONE")
	case snapshot.StopSavepoint:
		e.writeSavepointType(s, "Suspend Savepoint", "SUSPEND")
	case snapshot.DrainedSavepoint:
		e.writeSavepointType(s, "Terminate Savepoint", "TERMINATE")
	default:
		e.beginObject("CheckpointType", 0xd6de4f0305ae1d3a, "name", "sharingFilesStrategy")
		e.writeValues(javaString, "Checkpoint")
		e.writeEnum(flinkPackage+"SnapshotType$SharingFilesStrategy", "FORWARD_BACKWARD")
	}
}

func (e *encoder) writeSavepointType(s Snapshot, name, action string) {
	format := snapshot.Native
	if s.Backend == snapshot.CanonicalBackend {
		format = snapshot.Canonical
	}
	e.beginObject("SavepointType", 0xa087d308a45814b8, "formatType", "name", "postCheckpointAction")
	e.writeEnum("org.apache.flink.core.execution.SavepointFormatType", string(format))
	e.writeValues(javaString, name)
	e.writeEnum(flinkPackage+"SavepointType$PostCheckpointAction", action)
}

// beginObject begins an object. The values of its fields must follow.
func (e *encoder) beginObject(class string, serialVersion uint64, fields ...string) {
	e.writeValues(javaObject, javaClass, flinkPackage+class, serialVersion, serializable, uint16(len(fields)))
	for _, field := range fields {
		e.writeValues(byte('L'), field, javaString, "Ljava/lang/Object;")
	}
	e.writeValues(javaEndBlock, javaNull)
}

func (e *encoder) writeEnum(class, constant string) {
	e.writeValues(javaEnum, javaClass, class, int64(0), enumeration, uint16(0), javaEndBlock, javaNull, javaString, constant)
}

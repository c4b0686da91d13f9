package snapshot_test

import (
	"os"
	"strings"
	"testing"

	"drey/internal/snapshot"
	"drey/internal/storage"
)

func TestOffsetsFromRealConnectors(t *testing.T) {
	var expected []snapshot.KafkaOffset
	for _, topic := range []string{"orders", "sensor-readings." + strings.Repeat("long-", 20) + "name", "x"} {
		expected = append(expected, snapshot.KafkaOffset{Topic: topic, Offset: 42}, snapshot.KafkaOffset{Topic: topic, Partition: 300, Offset: 5_000_000_000})
	}
	for uid, file := range map[string]string{
		"source": "kafka-source", "compressed source": "kafka-source", "consumer": "kafka-consumer", "java consumer": "kafka-consumer",
	} {
		t.Run(uid, func(t *testing.T) {
			inspection := must(snapshot.Inspect(t.Context(), localStore, "testdata/"+file+".metadata"))
			assertEqual(t, findOperator(t, inspection.Metadata, uid).Offsets, expected)
		})
	}
}

func TestOffsetsInAFile(t *testing.T) {
	split := encode(36, 0, 28, "orders", 3, int64(42), int64(-1))
	stored := func(data []byte) *memoryStore {
		store := newMemoryStore()
		store.putFile("/shared/splits", data)
		store.putFile("/chk-1/_metadata", encodeVersion3(1, byte(4), 1, "SourceReaderState", byte(0), 2, int64(5), int64(45),
			byte(2), int64(85), "file:/shared/splits", 0, byte(0), byte(0), 0, 0))
		return store
	}
	inspect := func(store *memoryStore) *snapshot.Inspection {
		return must(snapshot.Inspect(t.Context(), store, "/chk-1"))
	}
	header := make([]byte, 5)

	store := stored(encode(header, split, split))
	must(snapshot.Read(t.Context(), store, "/chk-1"))
	assertEqual(t, store.calls["Open /shared/splits"], 0)
	offset := snapshot.KafkaOffset{Topic: "orders", Partition: 3, Offset: 42}
	assertEqual(t, inspect(store).Operators[0].Offsets, []snapshot.KafkaOffset{offset, offset})
	assertEqual(t, store.calls["Open /shared/splits"], 1)

	t.Run("some of them are not all", func(t *testing.T) {
		assertEqual(t, inspect(stored(encode(header, split, make([]byte, 40)))).Operators[0].Offsets, nil)
	})
	t.Run("short file", func(t *testing.T) {
		inspection := inspect(stored(encode(header, split)))
		assertEqual(t, []any{*inspection.MissingFiles, len(inspection.Operators[0].Offsets), inspection.Warning}, []any{1, 0, "reading /shared/splits at offset 45: EOF"})
	})
	t.Run("unreachable data", func(t *testing.T) {
		store.failCalls("List", storage.ErrUnreachable)
		inspection := inspect(store)
		assertEqual(t, []any{inspection.MissingFiles == nil, inspection.Warning}, []any{true, storage.ErrUnreachable.Error()})
	})
}

func TestInspectOfAnAbsentPath(t *testing.T) {
	_, err := snapshot.Inspect(t.Context(), newMemoryStore(), "/chk-1")
	assertEqual(t, os.IsNotExist(err), true)
}

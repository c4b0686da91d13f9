package snapshot

import (
	"bytes"
	"encoding/binary"
	"strings"

	"github.com/klauspost/compress/snappy"
)

// The operator states in which Flink's two Kafka sources keep their offsets. Every source of the newer kind, Kafka or
// not, uses the first name.
const (
	sourceSplitsState    = "SourceReaderState"
	consumerOffsetsState = "topic-partition-offset-states"
)

// maxOffsetSize exceeds the size of an offset with the longest topic name in the largest encoding.
const maxOffsetSize = 1024

func mayHoldOffsets(state string) bool {
	return state == sourceSplitsState || state == consumerOffsetsState
}

// decodeOffset decodes one element of a source's state. The state does not name its connector, so ok is true only if the
// element has exactly Kafka's layout.
func decodeOffset(state string, element []byte) (offset KafkaOffset, ok bool) {
	element = decompressElement(element)
	d := newDecoder(bytes.NewReader(element), state, int64(len(element)))
	switch {
	case state == sourceSplitsState:
		offset = readSourceSplit(d)
	case bytes.HasPrefix(element, []byte{javaMagic >> 8, javaMagic & 0xFF}):
		offset = readJavaConsumerOffset(d)
	default:
		offset = readKryoConsumerOffset(d)
	}
	d.expectEOF()
	return offset, d.err == nil && isTopic(offset.Topic) && offset.Partition >= 0
}

func isTopic(name string) bool {
	const legal = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"
	return name != "" && strings.Trim(name, legal) == ""
}

// decompressElement undoes snapshot compression, which puts each element in one chunk of Snappy's framing format.
func decompressElement(element []byte) []byte {
	const (
		compressedChunk, plainChunk = 0, 1
		headerSize, checksumSize    = 4, 4
	)
	if len(element) < headerSize+checksumSize || int(binary.LittleEndian.Uint32(element)>>8) != len(element)-headerSize {
		return element
	}
	body := element[headerSize+checksumSize:]
	switch element[0] {
	case plainChunk:
		return body
	case compressedChunk:
		if size, err := snappy.DecodedLen(body); err == nil && size <= maxOffsetSize {
			plain, _ := snappy.Decode(nil, body)
			return plain
		}
	}
	return element
}

func readSourceSplit(d *decoder) KafkaOffset {
	if int64(d.readInt32()) != d.remainingBytes() || d.readInt32() != 0 || int64(d.readInt32()) != d.remainingBytes() {
		d.failf("not a split of serializer version 0")
	}
	offset := KafkaOffset{Topic: d.readUTF(), Partition: d.readInt32(), Offset: d.readInt64()}
	d.skipBytes(8) // stopping offset
	return offset
}

// readJavaConsumerOffset reads what FlinkKafkaConsumer wrote in Flink 1.3: a Java-serialized pair of partition and offset.
func readJavaConsumerOffset(d *decoder) KafkaOffset {
	pair := readJavaObject(d)
	partition := pair.getField[javaObject]("f0")
	number, last := partition.getField[int64]("partition"), pair.getField[javaObject]("f1").getField[int64]("value")
	return KafkaOffset{partition.getField[string]("topic"), int(number), getNextOffset(last)}
}

// readKryoConsumerOffset reads what FlinkKafkaConsumer wrote later: a partition's fields by Kryo, and then the offset.
func readKryoConsumerOffset(d *decoder) KafkaOffset {
	const classByName = 1
	if class, _ := binary.ReadUvarint(d); class == classByName {
		d.skipBytes(1) // class name id
		readKryoString(d)
	}
	d.skipBytes(1)              // Kryo's marker for a new object
	_, _ = binary.ReadVarint(d) // cached hash
	partition, _ := binary.ReadVarint(d)
	d.skipBytes(1) // Kryo's marker for a new string
	return KafkaOffset{readKryoString(d), int(partition), getNextOffset(d.readInt64())}
}

// readKryoString reads ASCII text, which either has the high bit on its last byte or starts with its length plus one.
func readKryoString(d *decoder) string {
	const flag, longLength = 0x80, 0x40
	next := d.readUint8()
	if next&flag != 0 {
		length := next & (longLength - 1)
		if next&longLength != 0 {
			length |= d.readUint8() << 6
		}
		return string(d.readBytes(length - 1))
	}
	var text []byte
	for ; next&flag == 0 && d.err == nil; next = d.readUint8() {
		text = append(text, byte(next))
	}
	return string(append(text, byte(next&^flag)))
}

// getNextOffset converts the last offset read, which FlinkKafkaConsumer stores, to the next one. Sentinels are unchanged.
func getNextOffset(last int64) int64 {
	if last < -1 {
		return last
	}
	return last + 1
}

package snapshot

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"unicode/utf16"
	"unicode/utf8"
)

// ErrUnsupportedFormat means that a snapshot may be valid, but has a format version or a handle that drey cannot parse.
var ErrUnsupportedFormat = errors.New("this version of drey does not support the snapshot's format; upgrade drey")

// FormatError means that a file's content is invalid, as opposed to an I/O error.
type FormatError struct {
	Path   string
	Offset int64
	Err    error
}

func (e *FormatError) Error() string {
	return fmt.Sprintf("%s: at offset %d: %v", e.Path, e.Offset, e.Err)
}

func (e *FormatError) Unwrap() error { return e.Err }

const (
	bufferSize = 64 << 10
	// maxDepth limits recursion. Flink nests at most four levels.
	maxDepth = 32
)

// decoder reads the primitives of Java's DataOutput from a file of known size. It keeps the first error, and every later
// read returns zero, so a caller checks err once.
type decoder struct {
	reader       *bufio.Reader
	path         string
	offset, size int64
	// fieldOffset is the offset of the last read, which errors report.
	fieldOffset int64
	depth       int
	err         error
	zeros       [16]byte
}

func newDecoder(reader io.Reader, path string, size int64) *decoder {
	return &decoder{reader: bufio.NewReaderSize(reader, int(min(size, bufferSize))), path: path, size: size}
}

func (d *decoder) failf(format string, args ...any) {
	if d.err == nil {
		d.err = &FormatError{Path: d.path, Offset: d.fieldOffset, Err: fmt.Errorf(format, args...)}
	}
}

func (d *decoder) failUnsupported(description string, code int) {
	d.failf("unknown %s %d: %w", description, code, ErrUnsupportedFormat)
}

func (d *decoder) remainingBytes() int64 { return d.size - d.offset }

// beginField records the offset of a field, and reports whether n more bytes can be read.
func (d *decoder) beginField(n int64) bool {
	d.fieldOffset = d.offset
	if n < 0 || n > d.remainingBytes() {
		d.failf("the file is truncated or corrupt: the field needs %d bytes and %d remain", n, d.remainingBytes())
	}
	return d.err == nil
}

func (d *decoder) advanceOffset(n int, err error) {
	d.offset += int64(n)
	if err != nil {
		d.err = fmt.Errorf("reading %s at offset %d: %w", d.path, d.offset, err)
	}
}

func (d *decoder) skipBytes(n int64) {
	if d.beginField(n) {
		d.advanceOffset(d.reader.Discard(int(n)))
	}
}

// readBytes returns the next n bytes, which are valid until the next read. n must not exceed bufferSize. After an error
// it returns 16 zeros.
func (d *decoder) readBytes(n int) []byte {
	if d.beginField(int64(n)) {
		data, err := d.reader.Peek(n)
		skipped, _ := d.reader.Discard(len(data))
		if d.advanceOffset(skipped, err); err == nil {
			return data
		}
	}
	return d.zeros[:]
}

func (d *decoder) readUint8() int   { return int(d.readBytes(1)[0]) }
func (d *decoder) readUint16() int  { return int(binary.BigEndian.Uint16(d.readBytes(2))) }
func (d *decoder) readInt32() int   { return int(int32(binary.BigEndian.Uint32(d.readBytes(4)))) }
func (d *decoder) readInt64() int64 { return int64(binary.BigEndian.Uint64(d.readBytes(8))) }

// ReadByte implements io.ByteReader, for reading varints.
func (d *decoder) ReadByte() (byte, error) {
	b := d.readBytes(1)[0]
	return b, d.err
}

// readCount reads the length of a list whose items take at least itemSize bytes each.
func (d *decoder) readCount(itemSize int64) int64 {
	n := int64(d.readInt32())
	if n < 0 || n*itemSize > d.remainingBytes() {
		d.failf("the file is truncated or corrupt: a count of %d does not fit the remaining %d bytes", n, d.remainingBytes())
		return 0
	}
	return n
}

func (d *decoder) readItems(n int64, item func()) {
	for ; n > 0 && d.err == nil; n-- {
		item()
	}
}

func (d *decoder) readList(item func()) { d.readItems(d.readCount(1), item) }

// skipList skips a list of fixed-size items, and returns their count.
func (d *decoder) skipList(itemSize int64) int64 {
	n := d.readCount(itemSize)
	d.skipBytes(n * itemSize)
	return n
}

// readNested calls part, which may be recursive, and enforces maxDepth.
func (d *decoder) readNested(part func()) {
	if d.depth++; d.depth > maxDepth {
		d.failf("the file is corrupt: it nests deeper than %d levels", maxDepth)
	} else {
		part()
	}
	d.depth--
}

func (d *decoder) expectEOF() {
	if d.fieldOffset = d.offset; d.remainingBytes() > 0 {
		d.failf("%d bytes follow the last known field: %w", d.remainingBytes(), ErrUnsupportedFormat)
	}
}

func (d *decoder) skipUTF() { d.skipBytes(int64(d.readUint16())) }

// readUTF reads Java's modified UTF-8, whose encoding of U+0000 and surrogate pairs is not valid UTF-8.
func (d *decoder) readUTF() string {
	data := d.readBytes(d.readUint16())
	if d.err != nil {
		return ""
	}
	if utf8.Valid(data) {
		return string(data)
	}
	var units []uint16
	for len(data) > 0 {
		unit, n := uint16(data[0]), 1
		switch {
		case unit < 0x80:
		case unit>>5 == 0b110 && len(data) >= 2:
			unit, n = unit&0x1f<<6|uint16(data[1]&0x3f), 2
		case unit>>4 == 0b1110 && len(data) >= 3:
			unit, n = unit<<12|uint16(data[1]&0x3f)<<6|uint16(data[2]&0x3f), 3
		default:
			d.failf("the file is corrupt: a string is not valid modified UTF-8")
			return ""
		}
		units, data = append(units, unit), data[n:]
	}
	return string(utf16.Decode(units))
}

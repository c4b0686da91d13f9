package snapshottest

import (
	"bytes"
	"encoding/binary"
	"unicode/utf16"
)

// Encode writes values as Java's DataOutput does: an int as four bytes, a string as modified UTF-8 after its length,
// and bytes and sized numbers as they are. It serves tests that need a handle that Snapshot cannot describe.
func Encode(values ...any) []byte {
	var e encoder
	e.writeValues(values...)
	return e.Bytes()
}

type encoder struct{ bytes.Buffer }

func (e *encoder) writeValues(values ...any) {
	for _, value := range values {
		switch value := value.(type) {
		case int:
			e.writeValues(int32(value))
		case string:
			text := encodeModifiedUTF8(value)
			e.writeValues(uint16(len(text)), text)
		default:
			if err := binary.Write(e, binary.BigEndian, value); err != nil {
				panic(err)
			}
		}
	}
}

func encodeModifiedUTF8(text string) (out []byte) {
	for _, unit := range utf16.Encode([]rune(text)) {
		switch {
		case unit > 0 && unit < 0x80:
			out = append(out, byte(unit))
		case unit < 0x800:
			out = append(out, 0xC0|byte(unit>>6), 0x80|byte(unit&0x3F))
		default:
			out = append(out, 0xE0|byte(unit>>12), 0x80|byte(unit>>6&0x3F), 0x80|byte(unit&0x3F))
		}
	}
	return out
}

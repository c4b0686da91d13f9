package snapshot

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"math"
	"unicode/utf16"

	"drey/internal/storage"
)

// Relocate passes each absolute path in the metadata of the checkpoint in dir through mapPath, and replaces the
// metadata atomically if any has changed. Metadata that drey cannot parse is left as it is.
func Relocate(ctx context.Context, store storage.Store, dir string, mapPath func(string) string) error {
	path := storage.Join(dir, MetadataName)
	original, err := storage.ReadFile(ctx, store, path)
	if err != nil {
		return err
	}
	var relocated []byte
	var copiedSize int64
	p := newParser(newDecoder(bytes.NewReader(original), path, int64(len(original))), &Metadata{}, currentLayout)
	p.visitPath = func(start int64, oldPath string) {
		if newPath := mapPath(storage.Clean(oldPath)); newPath != storage.Clean(oldPath) {
			encoded := encodeModifiedUTF8(storage.URI(newPath))
			if len(encoded) > math.MaxUint16 {
				p.err = fmt.Errorf("cannot relocate %s: a path of %d bytes does not fit", path, len(encoded))
			}
			relocated = append(relocated, original[copiedSize:start]...)
			relocated = append(binary.BigEndian.AppendUint16(relocated, uint16(len(encoded))), encoded...)
			copiedSize = p.offset
		}
	}
	p.readMetadata()
	switch {
	case isFormatError(p.err):
		return nil
	case p.err != nil || relocated == nil:
		return p.err
	}
	return store.Create(ctx, path, storage.Overwrite{Reader: bytes.NewReader(append(relocated, original[copiedSize:]...))})
}

// readPath reads an absolute path.
func (p *parser) readPath() string {
	start := p.offset
	path := p.readUTF()
	if p.visitPath != nil && p.err == nil {
		p.visitPath(start, path)
	}
	return path
}

func encodeModifiedUTF8(text string) (encoded []byte) {
	for _, unit := range utf16.Encode([]rune(text)) {
		switch {
		case unit != 0 && unit < 0x80:
			encoded = append(encoded, byte(unit))
		case unit < 0x800:
			encoded = append(encoded, 0xc0|byte(unit>>6), 0x80|byte(unit&0x3f))
		default:
			encoded = append(encoded, 0xe0|byte(unit>>12), 0x80|byte(unit>>6&0x3f), 0x80|byte(unit&0x3f))
		}
	}
	return encoded
}

package snapshot

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"maps"
	"slices"

	"drey/internal/concurrent"
	"drey/internal/storage"
)

// ReadContents reads the state files to fill in each operator's Offsets and KeyedStates. If a file cannot be read, it
// fills in the rest and returns the error.
func (m *Metadata) ReadContents(ctx context.Context, store storage.Store) error {
	requests := rangeRequests{}
	for i, operator := range m.Operators {
		if header := operator.keyedHeader; header.path != "" {
			header.size = min(header.size, bufferSize)
			requests.addRequest(header, func(data []byte) { m.Operators[i].KeyedStates = findKeyedStateNames(data) })
		}
	}
	return m.readWithOffsets(ctx, store, requests)
}

// ReadOffsets is ReadContents for Offsets only. It opens no file of keyed state.
func (m *Metadata) ReadOffsets(ctx context.Context, store storage.Store) error {
	return m.readWithOffsets(ctx, store, rangeRequests{})
}

// readWithOffsets serves requests and fills in Offsets, in one pass over each file.
func (m *Metadata) readWithOffsets(ctx context.Context, store storage.Store, requests rangeRequests) error {
	offsets := make([][]KafkaOffset, len(m.Operators))
	for i, operator := range m.Operators {
		requests.requestOffsets(operator.splits, &offsets[i])
	}
	err := requests.readAll(ctx, store, m.metadataPath)
	for i := range m.Operators {
		// A partial list would be mistaken for the offsets of all partitions.
		if slices.Contains(offsets[i], KafkaOffset{}) {
			offsets[i] = nil
		}
		slices.SortFunc(offsets[i], func(a, b KafkaOffset) int {
			return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition))
		})
		m.Operators[i].Offsets = offsets[i]
	}
	return err
}

// requestOffsets appends a zero offset for each element of lists. readAll overwrites those that it can decode.
func (r rangeRequests) requestOffsets(lists []stateList, offsets *[]KafkaOffset) {
	for _, list := range lists {
		for i, end := range list.bounds[1:] {
			start, index := list.bounds[i], len(*offsets)
			*offsets = append(*offsets, KafkaOffset{})
			isInStream := 0 <= start && start < end && end <= list.stream.size
			if !isInStream || end-start > maxOffsetSize {
				continue
			}
			r.addRequest(fileRange{list.stream.path, list.stream.start + start, end - start}, func(element []byte) {
				if offset, ok := decodeOffset(list.name, element); ok {
					(*offsets)[index] = offset
				}
			})
		}
	}
}

// findKeyedStateNames locates each name by the option that follows it. The header cannot be parsed sequentially, because
// its serializers have no length prefix and only their own classes can read them.
func findKeyedStateNames(header []byte) (names []string) {
	const option, ordinalSize = "\x00\x00\x00\x01\x00\x10KEYED_STATE_TYPE", 4
	parts := bytes.Split(header, []byte(option))
	for _, part := range parts[:len(parts)-1] {
		end := len(part) - ordinalSize
		for start := end - 1; start >= 2; start-- {
			if int(binary.BigEndian.Uint16(part[start-2:])) == end-start {
				names = append(names, newDecoder(bytes.NewReader(part[start-2:]), "", int64(end-start+2)).readUTF())
				break
			}
		}
	}
	slices.Sort(names)
	return names
}

// rangeRequests holds the byte ranges to read, by file path.
type rangeRequests map[string][]rangeRequest

type rangeRequest struct {
	fileRange
	handle func([]byte)
}

func (r rangeRequests) addRequest(s fileRange, handle func([]byte)) {
	r[s.path] = append(r[s.path], rangeRequest{s, handle})
}

// readAll continues after a missing or truncated file, and returns the first error.
func (r rangeRequests) readAll(ctx context.Context, store storage.Store, metadataPath string) error {
	// Inline state comes first, because it is readable even if the store of the other files is unreachable.
	if err := r.readFile(ctx, store, metadataPath); err != nil {
		return err
	}
	delete(r, metadataPath)
	fileErrors, err := concurrent.Map(ctx, maxConcurrentCalls, slices.Sorted(maps.Keys(r)), func(path string) (error, error) {
		err := r.readFile(ctx, store, path)
		return err, filterUnreachable(err)
	})
	return cmp.Or(err, cmp.Or(fileErrors...))
}

// readFile serves the requests for path in one sequential read.
func (r rangeRequests) readFile(ctx context.Context, store storage.Store, path string) error {
	requests := r[path]
	if len(requests) == 0 {
		return nil
	}
	slices.SortFunc(requests, func(a, b rangeRequest) int { return cmp.Compare(a.start, b.start) })
	last := requests[len(requests)-1]
	return decodeFile(ctx, store, path, last.start+last.size, func(d *decoder) {
		for _, request := range requests {
			d.skipBytes(request.start - d.offset)
			if data := d.readBytes(int(request.size)); d.err == nil {
				request.handle(data)
			}
		}
	})
}

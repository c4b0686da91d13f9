package yarn

import (
	"bufio"
	"cmp"
	"compress/zlib"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"drey/internal/cluster"
	"drey/internal/storage"
)

// logFormatsKey lists the formats of aggregated logs. The nodes write the first.
const logFormatsKey = "yarn.log-aggregation.file-formats"

// listAggregatedLogs lists the logs that YARN has moved to HDFS, one archive for each node. It returns the readable ones
// together with any error.
func (p *Provider) listAggregatedLogs(ctx context.Context, app application) (logs []cluster.Log, err error) {
	for _, dir := range p.listAggregatedLogDirectories(app) {
		found, dirErr := p.listArchivedLogs(ctx, app, dir)
		if logs, err = found, cmp.Or(err, dirErr); len(logs) > 0 {
			err = dirErr
			break
		}
	}
	if err != nil {
		err = fmt.Errorf("cannot read the aggregated logs: %w; run `yarn logs -applicationId %s`", err, app.ID)
	}
	return logs, err
}

// listAggregatedLogDirectories returns the application's directory for each configured format, in the layout of Hadoop 3.3
// and in those of earlier versions.
func (p *Provider) listAggregatedLogDirectories(app application) []string {
	var dirs []string
	defaultSuffix := p.conf.Get("yarn.nodemanager.remote-app-log-dir-suffix")
	for _, format := range p.conf.List(logFormatsKey) {
		userDir := storage.Join(p.getFormatLogRoot(format), app.User)
		suffix := cmp.Or(p.conf.Get("yarn.log-aggregation."+format+".remote-app-log-dir-suffix"), defaultSuffix+"-"+strings.ToLower(format))
		for _, parent := range []string{"bucket-" + suffix + "/" + app.ID[len(app.ID)-4:], suffix, defaultSuffix} {
			if dir := p.conf.ResolveMount(storage.Join(userDir, parent, app.ID)); !slices.Contains(dirs, dir) {
				dirs = append(dirs, dir)
			}
		}
	}
	return dirs
}

func (p *Provider) listArchivedLogs(ctx context.Context, app application, dir string) ([]cluster.Log, error) {
	entries, err := p.listIfPresent(ctx, dir)
	var logs []cluster.Log
	for _, entry := range entries {
		if strings.HasSuffix(entry.Name, ".tmp") {
			continue
		}
		path := storage.Join(dir, entry.Name)
		scanErr := p.scanArchive(ctx, path, func(container, file string, size int64, _ io.Reader) bool {
			if name := getLogName(container, file, size); name != "" {
				logs = append(logs, cluster.Log{
					Name:     name,
					Location: fmt.Sprintf("yarn logs -applicationId %s -containerId %s -log_files %s", app.ID, container, file),
					Size:     size,
					Open: func(ctx context.Context, offset int64) (io.ReadCloser, error) {
						return p.openArchivedLog(ctx, path, container, file, offset), nil
					},
				})
			}
			return true
		})
		if scanErr != nil && err == nil {
			err = fmt.Errorf("%s: %w", path, scanErr)
		}
	}
	return logs, err
}

func (p *Provider) openArchivedLog(ctx context.Context, path, container, file string, offset int64) io.ReadCloser {
	reader, writer := io.Pipe()
	go func() {
		var copyErr error
		err := p.scanArchive(ctx, path, func(c, f string, size int64, content io.Reader) bool {
			if c != container || f != file {
				return true
			}
			if _, copyErr = io.CopyN(io.Discard, content, min(offset, size)); copyErr == nil {
				_, copyErr = io.Copy(writer, content)
			}
			return false
		})
		writer.CloseWithError(errors.Join(err, copyErr))
	}()
	return reader
}

// scanArchive visits the files in a TFile until visit returns false. After its magic number a TFile has
// pairs of a key and a chunked value. Here a key is a container's id, and its value a sequence of name, length and content.
func (p *Provider) scanArchive(ctx context.Context, path string, visit func(container, file string, size int64, content io.Reader) bool) error {
	const magicSize = 16
	archive, err := p.store.Open(ctx, path)
	if err != nil {
		return err
	}
	defer archive.Close()
	in := bufio.NewReader(archive)
	if _, err := in.Discard(magicSize); err != nil {
		return err
	}
	if hasZlibHeader(in) {
		in = bufio.NewReader(&zlibBlockReader{in: in})
	}
	if head, _ := in.Peek(magicSize); !strings.Contains(string(head), "VERSION") {
		return errors.New("drey reads only the TFile format, uncompressed or with gz")
	}
	for {
		// The index that follows the last pair begins with a zero.
		if keySize, err := readVarint(in); err != nil || keySize == 0 {
			return err
		}
		key, err := readString(in)
		if err != nil {
			return err
		}
		value := &chunkReader{in: in}
		for strings.HasPrefix(key, "container_") {
			file, err := readString(value)
			if errors.Is(err, io.EOF) {
				break
			}
			length, lengthErr := readString(value)
			size, sizeErr := strconv.ParseInt(length, 10, 64)
			if err := errors.Join(err, lengthErr, sizeErr); err != nil {
				return err
			}
			content := io.LimitReader(value, size)
			if !visit(key, file, size, content) {
				return nil
			}
			if _, err := io.Copy(io.Discard, content); err != nil {
				return err
			}
		}
		if _, err := io.Copy(io.Discard, value); err != nil {
			return err
		}
	}
}

// zlibBlockReader decompresses a TFile's consecutive blocks, each a zlib stream, and passes on the uncompressed index after them.
type zlibBlockReader struct {
	in    *bufio.Reader
	block io.Reader
}

func hasZlibHeader(in *bufio.Reader) bool {
	const deflateWith32KBWindow = 0x78
	head, err := in.Peek(1)
	return err == nil && head[0] == deflateWith32KBWindow
}

func (z *zlibBlockReader) Read(p []byte) (n int, err error) {
	if z.block == nil {
		if !hasZlibHeader(z.in) {
			return z.in.Read(p)
		}
		if z.block, err = zlib.NewReader(z.in); err != nil {
			return 0, err
		}
	}
	if n, err = z.block.Read(p); errors.Is(err, io.EOF) {
		z.block, err = nil, nil
	}
	return n, err
}

// chunkReader reads one value. Each chunk begins with its length, which is negative for all but the last.
type chunkReader struct {
	in        *bufio.Reader
	remaining int
	isLast    bool
}

func (c *chunkReader) Read(p []byte) (int, error) {
	for c.remaining == 0 {
		if c.isLast {
			return 0, io.EOF
		}
		length, err := readVarint(c.in)
		if err != nil {
			return 0, err
		}
		c.remaining, c.isLast = max(length, -length), length >= 0
	}
	n, err := c.in.Read(p[:min(len(p), c.remaining)])
	c.remaining -= n
	return n, err
}

// readVarint reads a TFile's integer of up to four bytes. The first encodes the length and the top bits.
func readVarint(in *bufio.Reader) (int, error) {
	first, err := in.ReadByte()
	value, remainingBytes := int(int8(first)), 0
	switch {
	case value >= -32:
	case value >= -72:
		value, remainingBytes = value+52, 1
	case value >= -104:
		value, remainingBytes = value+88, 2
	default:
		value, remainingBytes = value+112, 3
	}
	for ; remainingBytes > 0 && err == nil; remainingBytes-- {
		first, err = in.ReadByte()
		value = value<<8 | int(first)
	}
	return value, err
}

func readString(in io.Reader) (string, error) {
	var length uint16
	if err := binary.Read(in, binary.BigEndian, &length); err != nil {
		return "", err
	}
	text := make([]byte, length)
	_, err := io.ReadFull(in, text)
	return string(text), err
}

// getAggregatedLogRoot is where the nodes store the logs of terminated applications.
func (p *Provider) getAggregatedLogRoot() string {
	firstFormat, _, _ := strings.Cut(p.conf.Get(logFormatsKey), ",")
	return p.getFormatLogRoot(strings.TrimSpace(firstFormat))
}

func (p *Provider) getFormatLogRoot(format string) string {
	root := cmp.Or(p.conf.Get("yarn.log-aggregation."+format+".remote-app-log-dir"), p.conf.Get("yarn.nodemanager.remote-app-log-dir"))
	if strings.HasPrefix(root, "/") {
		root = storage.Join(p.conf.DefaultFS(), root)
	}
	return p.conf.Qualify(root)
}

package storage

import (
	"errors"
	"fmt"
	"io"
	"syscall"
)

// ErrUnreachable means that the store did not respond, so its content is unknown.
var ErrUnreachable = errors.New("storage is unreachable")

// ExplainFull adds a hint to an error that reports a full disk or an exceeded quota.
func ExplainFull(err error) error {
	if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
		return fmt.Errorf("%w; the state storage is full, so free space with drey gc --yes (drey cancel works meanwhile)", err)
	}
	return err
}

// WrapDownload reports a failed transfer as ErrUnreachable, so that it is not mistaken for a truncated file.
func WrapDownload(body io.ReadCloser, path string) io.ReadCloser { return downloadReader{body, path} }

type downloadReader struct {
	io.ReadCloser
	path string
}

func (d downloadReader) Read(p []byte) (int, error) {
	n, err := d.ReadCloser.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = fmt.Errorf("read %s: %w: %s", d.path, ErrUnreachable, err.Error())
	}
	return n, err
}

package storage

import (
	"context"
	"time"
)

// Upload is a multipart upload that was neither completed nor aborted. Its parts take space and show in no listing.
type Upload struct {
	Path, ID string
	// Started is zero if it is not known.
	Started time.Time
}

// UploadLister is a Store that writes large files in parts.
type UploadLister interface {
	// ListUploads returns the unfinished uploads anywhere below dir.
	ListUploads(ctx context.Context, dir string) ([]Upload, error)
	// AbortUpload deletes an upload's parts. An upload that no longer exists is not an error.
	AbortUpload(ctx context.Context, upload Upload) error
}

// ListUploads implements UploadLister.
func (m *Mux) ListUploads(ctx context.Context, dir string) ([]Upload, error) {
	store, err := m.getStore(dir)
	if lister, ok := store.(UploadLister); ok && err == nil {
		return lister.ListUploads(ctx, dir)
	}
	return nil, err
}

// AbortUpload implements UploadLister.
func (m *Mux) AbortUpload(ctx context.Context, upload Upload) error {
	store, err := m.getStore(upload.Path)
	if lister, ok := store.(UploadLister); ok && err == nil {
		return lister.AbortUpload(ctx, upload)
	}
	return err
}

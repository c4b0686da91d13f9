package snapshot

import (
	"cmp"
	"context"

	"drey/internal/storage"
)

// Inspection is a snapshot's metadata and the result of checking its files.
type Inspection struct {
	*Metadata
	// MissingFiles is the number of missing or truncated files, or null if the files could not be checked.
	MissingFiles *int `json:"missingFiles"`
	// Problems lists the missing and truncated files.
	Problems []Problem `json:"problems,omitempty"`
	// Warning is the reason why files could not be checked or read, in which case offsets and keyed states may be absent.
	Warning string `json:"warning,omitempty"`
}

// Inspect combines Read, Verify and ReadContents. It fails only if the metadata is unreadable; other errors set Warning.
func Inspect(ctx context.Context, store storage.Store, path string) (*Inspection, error) {
	m, err := Read(ctx, store, path)
	if err != nil {
		return nil, err
	}
	contentsRead := make(chan error)
	go func() { contentsRead <- m.ReadContents(ctx, store) }()

	inspection := &Inspection{Metadata: m}
	if inspection.Problems, err = Verify(ctx, store, m); err == nil {
		inspection.MissingFiles = new(len(inspection.Problems))
	}
	if err := cmp.Or(err, <-contentsRead); err != nil {
		inspection.Warning = err.Error()
	}
	return inspection, ctx.Err()
}

package release

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"drey/internal/concurrent"
	"drey/internal/storage"
)

const maxConcurrentUploads = 4

// LocalRelease is a release whose files may still be only on this machine.
type LocalRelease struct {
	Release Release
	// Sources holds a local path for each artifact's SHA256.
	Sources map[string]string
	// OverrideWarnings has one message for each of the user's settings that has no effect.
	OverrideWarnings []string
	// ScriptSettings are the SETs in effect for a SQL job, with their variables not expanded.
	ScriptSettings []Setting
	// LegacyDirectories are the checkpoint and savepoint directories that the job's own settings name.
	LegacyDirectories []string
}

// Upload stores the artifacts that are not stored yet. A file that has changed since it was hashed is not stored.
func (r LocalRelease) Upload(ctx context.Context, store storage.Store, artifactsDir string) error {
	return concurrent.ForEach(ctx, maxConcurrentUploads, r.Release.Artifacts(), func(artifact Artifact) error {
		if err := uploadArtifact(ctx, store, artifact, r.Sources[artifact.SHA256], artifact.Path(artifactsDir)); err != nil {
			return fmt.Errorf("uploading %s: %w", artifact.Name, err)
		}
		return nil
	})
}

func uploadArtifact(ctx context.Context, store storage.Store, artifact Artifact, source, target string) error {
	stored, err := store.Stat(ctx, target)
	switch {
	case err == nil && stored.Size != artifact.Size:
		return fmt.Errorf("the stored copy has %d bytes, not %d; delete %s and try again", stored.Size, artifact.Size, target)
	case !errors.Is(err, fs.ErrNotExist):
		return err
	}
	file, err := os.Open(source)
	if err != nil {
		return err
	}
	defer file.Close()
	mismatchErr := fmt.Errorf("%s changed after drey read it; try again once it is built", source)
	if err := store.Create(ctx, target, artifact.newChecksumReader(file, mismatchErr)); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

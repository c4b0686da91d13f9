package journal

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"strings"
	"time"

	"drey/internal/storage"
)

const (
	intentSuffix = ".json"
	intentFormat = 1
)

// DeletionLog is a directory of intents, one for each gc that may still delete something.
//
// A killed gc cannot be distinguished from a paused one, so an intent never expires. Other commands do not wait for
// it: they never use its paths again.
type DeletionLog struct {
	Store storage.Store
	Dir   string
	// ProjectDirectory takes the intents for which Dir has no space.
	ProjectDirectory string
}

// DeletionIntent lists what one gc has marked for deletion.
type DeletionIntent struct {
	Format int       `json:"format"`
	Time   time.Time `json:"time"`
	Actor  string    `json:"by"`
	// Paths are files and directories, relative to the project's directory.
	Paths []string `json:"paths"`
	// File holds the intent.
	File string `json:"-"`
	// IsEmptyFile: the intent came from WriteEmptyIntent.
	IsEmptyFile bool `json:"-"`
}

// WriteIntent writes an intent.
func (l DeletionLog) WriteIntent(ctx context.Context, actor string, paths []string) (DeletionIntent, error) {
	intent := DeletionIntent{Format: intentFormat, Time: time.Now().UTC(), Actor: actor, Paths: paths, File: storage.Join(l.Dir, rand.Text()+intentSuffix)}
	content, err := json.MarshalIndent(intent, "", " ")
	if err != nil {
		return DeletionIntent{}, err
	}
	return intent, l.Store.Create(ctx, intent.File, bytes.NewReader(append(content, '\n')))
}

// WriteEmptyIntent writes an intent that takes no disk space: an empty file, directly in the project's directory, whose name
// holds a few paths.
func (l DeletionLog) WriteEmptyIntent(ctx context.Context, paths ...string) (DeletionIntent, error) {
	name := l.getEmptyPrefix() + url.Values{"id": {rand.Text()}, "path": paths}.Encode()
	intent := DeletionIntent{Paths: paths, File: storage.Join(l.ProjectDirectory, name), IsEmptyFile: true}
	return intent, l.Store.Create(ctx, intent.File, strings.NewReader(""))
}

func (l DeletionLog) getEmptyPrefix() string { return "_gc-" + storage.Base(l.Dir) + "-" }

// ListIntents returns the existing intents. With none, it costs two listings.
func (l DeletionLog) ListIntents(ctx context.Context) ([]DeletionIntent, error) {
	intents, err := l.readIntentFiles(ctx)
	if err != nil {
		return nil, err
	}
	entries, err := l.Store.List(ctx, l.ProjectDirectory)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("cannot read gc's deletion log: %w", err)
	}
	for _, entry := range entries {
		if query, isIntent := strings.CutPrefix(entry.Name, l.getEmptyPrefix()); isIntent {
			fields, _ := url.ParseQuery(query) // Only WriteEmptyIntent writes these names.
			intents = append(intents, DeletionIntent{
				Time: entry.Modified, Actor: "a user", Paths: fields["path"], File: storage.Join(l.ProjectDirectory, entry.Name), IsEmptyFile: true,
			})
		}
	}
	return intents, nil
}

func (l DeletionLog) readIntentFiles(ctx context.Context) ([]DeletionIntent, error) {
	entries, err := l.Store.List(ctx, l.Dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("cannot read gc's deletion log: %w", err)
	}
	var intents []DeletionIntent
	for _, entry := range entries {
		if !strings.HasSuffix(entry.Name, intentSuffix) {
			continue
		}
		intent := DeletionIntent{File: storage.Join(l.Dir, entry.Name)}
		content, err := storage.ReadFile(ctx, l.Store, intent.File)
		switch {
		case errors.Is(err, fs.ErrNotExist):
			continue // Its gc has just finished.
		case err != nil:
			return nil, fmt.Errorf("cannot read gc's deletion log: %w", err)
		case json.Unmarshal(content, &intent) != nil || intent.Format != intentFormat:
			return nil, fmt.Errorf("%s is damaged or from a newer drey; delete it when no gc runs", intent.File)
		}
		intents = append(intents, intent)
	}
	return intents, nil
}

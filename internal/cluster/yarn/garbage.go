package yarn

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io/fs"
	"slices"
	"strings"
	"time"

	"drey/internal/cluster"
	"drey/internal/storage"
)

// A submit stages its configuration and then lists the shared files; gc writes a tombstone beside a shared file and then
// reads the staging directories. So at least one observes the other. A configuration protects every shared file until its
// manifest names those in use. A paused gc may resume at any time, so a submit that finds a tombstone uploads the file
// again, as RANDOM~NAME.
const (
	manifestSuffix     = "-shared.json"
	tombstoneInfix     = "~~"
	duplicateSeparator = "~"
)

var _ cluster.Collector = (*Provider)(nil)

func (p *Provider) getSharedDirectory() string { return storage.Join(p.getFilesDirectory(), "_flink") }
func (p *Provider) getStagingDirectory() string {
	return storage.Join(p.getFilesDirectory(), "_staging")
}

// trimDuplicatePrefix returns the sharedFile.getStoredName of a file that is not a tombstone.
func trimDuplicatePrefix(name string) string {
	return name[strings.LastIndex(name, duplicateSeparator)+1:]
}

// stageManifest lets gc delete the shared files other than files. A failure only keeps them while instance exists.
func (p *Provider) stageManifest(ctx context.Context, instance cluster.Instance, files []sharedFile) {
	var names []string
	for _, file := range files {
		names = append(names, file.getStoredName())
	}
	if content, err := json.Marshal(names); err == nil {
		_ = p.store.Create(ctx, storage.Join(instance.Dir, rand.Text()+manifestSuffix), bytes.NewReader(content))
	}
}

// countSubmits returns how many commands have staged a configuration among entries, and at least 1 if there is any entry.
func countSubmits(entries []storage.Entry) int {
	count := 0
	for _, entry := range entries {
		if _, key, _ := strings.Cut(entry.Name, "-"); isConfigFile(strings.TrimSuffix(key, encryptedSuffix)) {
			count++
		}
	}
	return max(count, min(len(entries), 1))
}

// listIfPresent returns no entries for a directory that does not exist.
func (p *Provider) listIfPresent(ctx context.Context, dir string) ([]storage.Entry, error) {
	entries, err := p.store.List(ctx, dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return entries, err
}

// readManifests returns a function that reports whether a staged application may use a shared file. One that lacks a
// manifest may use any.
func (p *Provider) readManifests(ctx context.Context) (func(name string) bool, error) {
	applications, err := p.listIfPresent(ctx, p.getStagingDirectory())
	if err != nil {
		return nil, err
	}
	var usedNames []string
	for _, application := range applications {
		dir := storage.Join(p.getStagingDirectory(), application.Name)
		entries, err := p.listIfPresent(ctx, dir)
		if err != nil {
			return nil, err
		}
		manifests := slices.DeleteFunc(slices.Clone(entries), func(entry storage.Entry) bool { return !strings.HasSuffix(entry.Name, manifestSuffix) })
		if len(manifests) < countSubmits(entries) {
			return func(string) bool { return true }, nil
		}
		for _, manifest := range manifests {
			var names []string
			content, err := storage.ReadFile(ctx, p.store, storage.Join(dir, manifest.Name))
			if err == nil {
				err = json.Unmarshal(content, &names)
			}
			if err != nil && !errors.Is(err, fs.ErrNotExist) {
				return nil, err
			}
			usedNames = append(usedNames, names...)
		}
	}
	return func(name string) bool { return slices.Contains(usedNames, trimDuplicatePrefix(name)) }, nil
}

func isExpired(entry storage.Entry) bool { return time.Since(entry.Modified) > expiryAge }

// FindGarbage implements cluster.Collector.
func (p *Provider) FindGarbage(ctx context.Context, liveIDs map[string]bool) ([]cluster.Garbage, error) {
	shared, sharedErr := p.findUnusedSharedFiles(ctx)
	claims, claimsErr := p.findExpiredClaims(ctx, storage.Join(p.projectDir, "_sessions"))
	staging, stagingErr := p.findExpiredStagingOutsideState(ctx, liveIDs)
	return slices.Concat(shared, claims, staging), errors.Join(sharedErr, claimsErr, stagingErr)
}

func (p *Provider) findUnusedSharedFiles(ctx context.Context) (garbage []cluster.Garbage, _ error) {
	entries, err := p.listIfPresent(ctx, p.getSharedDirectory())
	if err != nil {
		return nil, err
	}
	if lister, writesDrafts := p.store.(storage.TempFileLister); writesDrafts && p.getFilesDirectory() != p.projectDir {
		drafts, _ := lister.ListTempFiles(ctx, p.getSharedDirectory()) // gc itself finds those in the state directory.
		entries = append(entries, drafts...)
	}
	isUsed, err := p.readManifests(ctx)
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		if isExpired(entry) && !strings.Contains(entry.Name, tombstoneInfix) && !isUsed(entry.Name) {
			garbage = append(garbage, cluster.Garbage{Path: storage.Join(p.getSharedDirectory(), entry.Name), Size: entry.Size})
		}
	}
	return garbage, nil
}

// findExpiredClaims returns the expired claims below dir that no live session needs. A command that races their deletion at
// worst starts a second session.
func (p *Provider) findExpiredClaims(ctx context.Context, dir string) (garbage []cluster.Garbage, _ error) {
	entries, err := p.listIfPresent(ctx, dir)
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		if entry.IsDir {
			expired, err := p.findExpiredClaims(ctx, storage.Join(dir, entry.Name))
			if garbage = append(garbage, expired...); err != nil {
				return garbage, err
			}
		}
	}
	last, err := p.readLastClaim(ctx, dir, entries)
	if err != nil || last.number == 0 {
		return garbage, err
	}
	var totalSize int64
	for _, entry := range entries {
		if totalSize += entry.Size; isExpired(entry) && entry.Name < last.getFileName() {
			garbage = append(garbage, cluster.Garbage{Path: storage.Join(dir, entry.Name), Size: entry.Size})
		}
	}
	hasExpired, err := p.isExpiredApplication(ctx, last.Application, last.createdAt)
	if hasExpired && last.Predecessor != "" {
		hasExpired, err = p.isExpiredApplication(ctx, last.Predecessor, last.createdAt)
	}
	if hasExpired {
		return []cluster.Garbage{{Path: dir, Size: totalSize}}, nil
	}
	return garbage, err
}

// isExpiredApplication reports whether an application that was submitted more than expiryAge ago is terminated or lost.
func (p *Provider) isExpiredApplication(ctx context.Context, id string, submitted time.Time) (bool, error) {
	if time.Since(submitted) <= expiryAge {
		return false, nil
	}
	status, err := p.getUncachedStatus(ctx, id)
	return err == nil && (status.State == cluster.StateTerminated || status.State == cluster.StateLost), err
}

// findExpiredStagingOutsideState covers a project on S3, whose staging directories are outside the state directory.
func (p *Provider) findExpiredStagingOutsideState(ctx context.Context, liveIDs map[string]bool) (garbage []cluster.Garbage, _ error) {
	if p.getFilesDirectory() == p.projectDir {
		return nil, nil
	}
	applications, err := p.listIfPresent(ctx, p.getStagingDirectory())
	if err != nil {
		return nil, err
	}
	for _, application := range applications {
		if liveIDs[application.Name] || !applicationIDPattern().MatchString(application.Name) {
			continue
		}
		hasExpired, err := p.isExpiredApplication(ctx, application.Name, application.Modified)
		if err != nil {
			return garbage, err
		}
		if hasExpired {
			garbage = append(garbage, cluster.Garbage{Path: storage.Join(p.getStagingDirectory(), application.Name)})
		}
	}
	return garbage, nil
}

// DeleteGarbage implements cluster.Collector. After a failure its tombstones stay, as a deletion may yet take effect.
func (p *Provider) DeleteGarbage(ctx context.Context, garbage []cluster.Garbage) error {
	var sharedPaths []string
	suffix := tombstoneInfix + rand.Text()
	for _, item := range garbage {
		var err error
		if storage.Dir(item.Path) == p.getSharedDirectory() {
			sharedPaths, err = append(sharedPaths, item.Path), p.store.Create(ctx, item.Path+suffix, strings.NewReader(""))
		} else {
			err = p.store.RemoveAll(ctx, item.Path)
		}
		if err != nil {
			return err
		}
	}
	isUsed, err := p.readManifests(ctx)
	for _, path := range sharedPaths {
		if err == nil && !isUsed(storage.Base(path)) {
			err = p.store.RemoveAll(ctx, path)
		}
		if err == nil {
			err = p.store.RemoveAll(ctx, path+suffix)
		}
	}
	return err
}

package yarn

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"path"
	"slices"

	"drey/internal/cluster"
	"drey/internal/storage"
)

// separatePrivateFiles keeps the private files out of the shared directory, which a group may be able to read.
func (l *launchPlan) separatePrivateFiles() {
	l.privateFiles = slices.DeleteFunc(slices.Clone(l.sharedFiles), func(file sharedFile) bool { return !file.isPrivate })
	l.sharedFiles = slices.DeleteFunc(l.sharedFiles, func(file sharedFile) bool { return file.isPrivate })
}

// stagePrivateFiles stores files for this user and this instance alone. It omits one that this process cannot read, so that
// another user or machine can still recover the job.
func (p *Provider) stagePrivateFiles(ctx context.Context, files []sharedFile, instance cluster.Instance) (resources []resource, _ error) {
	for _, file := range files {
		content, err := file.open()
		if err != nil {
			p.reportProgress(fmt.Sprintf("warning: %s starts without %s of flink.home: %v", instance.ID, file.key, err))
			continue
		}
		staged, err := p.stageSecretFile(ctx, instance, file.key, content)
		if content.Close(); err != nil {
			return nil, err
		}
		resources = append(resources, staged)
	}
	return resources, nil
}

// stageSecretFile stores content under a random name, since a user who completes another user's submit cannot read that
// user's files.
func (p *Provider) stageSecretFile(ctx context.Context, instance cluster.Instance, key string, content io.Reader) (resource, error) {
	stagedPath := storage.Join(instance.Dir, rand.Text()+"-"+toResourceKey(path.Base(key)))
	if err := p.store.Create(ctx, stagedPath, storage.Secret{Reader: content}); err != nil {
		return resource{}, err
	}
	entry, err := p.store.Stat(ctx, stagedPath)
	return resource{key: key, path: stagedPath, visibility: "APPLICATION", Entry: entry}, err
}

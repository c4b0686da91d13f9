package yarn

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"drey/internal/cluster"
	"drey/internal/concurrent"
	"drey/internal/lazyregexp"
	"drey/internal/storage"
)

const uploadConcurrency = 4

// sharedFile is stored once, under its digest, for all of a project's clusters.
type sharedFile struct {
	// key is its path in a container.
	key    string
	digest [sha256.Size]byte
	open   func() (io.ReadCloser, error)
	// classpathEntry is what the file adds to the class path, if anything.
	classpathEntry string
	isArchive      bool
	// isPrivate files are staged for each application instead.
	isPrivate bool
}

// resource is a stored file that YARN copies into each container. YARN rejects it if its modification time has changed.
type resource struct {
	key, path, visibility string
	storage.Entry
	isArchive bool
}

func (r resource) getType() string {
	if r.isArchive {
		return "ARCHIVE"
	}
	return "FILE"
}

// Keys end up in shell scripts and class paths.
var invalidKeyCharacters = lazyregexp.New(`[^A-Za-z0-9._/-]`)

func toResourceKey(name string) string { return invalidKeyCharacters().ReplaceAllString(name, "_") }

func (f sharedFile) getStoredName() string {
	return fmt.Sprintf("%x-%s", f.digest[:12], toResourceKey(path.Base(f.key)))
}

func newSharedBytes(name string, content []byte) sharedFile {
	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(content)), nil }
	key := toResourceKey(name)
	return sharedFile{key: key, digest: sha256.Sum256(content), open: open, classpathEntry: cluster.GetClasspathEntry(key)}
}

// newDistributionFile returns a jar or a plugin's other file.
func (p *Provider) newDistributionFile(name, localPath string) (sharedFile, error) {
	if !strings.HasSuffix(name, ".jar") {
		content, err := os.ReadFile(localPath)
		file := newSharedBytes(name, content)
		file.isPrivate = cluster.IsPrivateFile(localPath)
		return file, err
	}
	key := toResourceKey(name)
	file := sharedFile{key: key, open: func() (io.ReadCloser, error) { return os.Open(localPath) }, classpathEntry: key}
	digest, err := p.CacheDigest(localPath, "jar index", func() (string, error) { return hashJarIndex(localPath) })
	if err == nil {
		_, err = hex.Decode(file.digest[:], []byte(digest))
	}
	return file, err
}

// hashJarIndex hashes only a jar's central directory, which has the checksum of every entry and is about 3% of the file.
func hashJarIndex(localPath string) (digest string, err error) {
	const endRecordSize, indexOffsetAt, maxCommentLength = 22, 16, 1<<16 - 1
	jar, err := os.Open(localPath)
	if err != nil {
		return digest, err
	}
	defer jar.Close()
	size, err := jar.Seek(0, io.SeekEnd)
	if err != nil {
		return digest, err
	}
	tail := make([]byte, min(size, endRecordSize+maxCommentLength))
	if _, err := jar.ReadAt(tail, size-int64(len(tail))); err != nil {
		return digest, err
	}
	end := bytes.LastIndex(tail[:max(0, len(tail)-endRecordSize+4)], []byte("PK\x05\x06"))
	if end < 0 {
		return digest, fmt.Errorf("%s is truncated or not a jar: replace or remove it", localPath)
	}
	index := min(size-int64(len(tail)), int64(binary.LittleEndian.Uint32(tail[end+indexOffsetAt:])))
	hash := sha256.New()
	_, err = io.Copy(hash, io.NewSectionReader(jar, index, size-index))
	return hex.EncodeToString(hash.Sum(nil)), err
}

// getFilesDirectory returns the directory of the launch files. It is on HDFS if the state is on S3, since few NodeManagers
// can read S3, and a bucket cannot restrict a file to its owner.
func (p *Provider) getFilesDirectory() string {
	if scheme, _, dir := storage.Split(p.projectDir); strings.HasPrefix(scheme, "s3") {
		return p.conf.Qualify(storage.Join("hdfs:///user", p.conf.User, ".drey", p.formatMarker(dir)))
	}
	return p.projectDir
}

// ensureSharedFiles uploads the files that entries, a listing of the shared directory, lacks.
func (p *Provider) ensureSharedFiles(ctx context.Context, files []sharedFile, entries []storage.Entry) ([]resource, error) {
	const uploadAttempts = 2 // gc may write a tombstone for one file while another is uploaded.
	dir := p.getSharedDirectory()
	if resources, missing := matchSharedFiles(dir, entries, files); len(missing) == 0 {
		return resources, nil
	}
	// Jobs that start together upload once.
	p.uploadMutex.Lock()
	defer p.uploadMutex.Unlock()
	for attempt := 0; ; attempt++ {
		entries, err := p.listIfPresent(ctx, dir)
		resources, missing := matchSharedFiles(dir, entries, files)
		if err != nil || len(missing) == 0 {
			return resources, err
		}
		if attempt == uploadAttempts {
			return nil, fmt.Errorf("another process keeps deleting the files that drey uploads to %s", dir)
		}
		if err := p.uploadFiles(ctx, dir, missing); err != nil {
			return nil, err
		}
	}
}

// matchSharedFiles returns the missing files by the names to upload them under.
func matchSharedFiles(dir string, entries []storage.Entry, files []sharedFile) (found []resource, missing map[string]sharedFile) {
	stored, hasTombstone := map[string]storage.Entry{}, map[string]bool{}
	// A tombstone sorts after its file.
	for _, entry := range slices.Backward(entries) {
		if name, _, isTombstone := strings.Cut(entry.Name, tombstoneInfix); isTombstone {
			hasTombstone[name] = true
		} else if !hasTombstone[name] {
			stored[trimDuplicatePrefix(name)] = entry
		}
	}
	missing = map[string]sharedFile{}
	for _, file := range files {
		name := file.getStoredName()
		switch entry, isStored := stored[name]; {
		case isStored:
			// A node keeps PRIVATE files for the user's next application.
			found = append(found, resource{file.key, storage.Join(dir, entry.Name), "PRIVATE", entry, file.isArchive})
		case hasTombstone[name]:
			missing[rand.Text()+duplicateSeparator+name] = file
		default:
			missing[name] = file
		}
	}
	return found, missing
}

func (p *Provider) uploadFiles(ctx context.Context, dir string, files map[string]sharedFile) error {
	return concurrent.ForEach(ctx, uploadConcurrency, slices.Collect(maps.Keys(files)), func(name string) error {
		if files[name].key == distKey {
			p.reportProgress("uploading Flink to " + dir)
		}
		content, err := files[name].open()
		if err != nil {
			return err
		}
		defer content.Close()
		if err = p.store.Create(ctx, storage.Join(dir, name), content); errors.Is(err, fs.ErrExist) {
			err = nil
		}
		return err
	})
}

// newSharedLibraries numbers the keys, since toResourceKey may map two names to one.
func newSharedLibraries(ctx context.Context, libraries []cluster.Library) []sharedFile {
	var files []sharedFile
	for index, library := range libraries {
		key := toResourceKey(fmt.Sprintf("lib/%d-%s", index, library.Name))
		files = append(files, sharedFile{
			key: key, digest: sha256.Sum256([]byte(library.SHA256)), classpathEntry: key,
			open: func() (io.ReadCloser, error) { return library.Open(ctx) },
		})
	}
	return files
}

// addShippedFiles adds files before flink-dist. Each replaces a file of the distribution that has its path.
func (l *launchPlan) addShippedFiles(ctx context.Context, files []cluster.File) {
	var shipped []sharedFile
	for _, file := range files {
		l.sharedFiles = slices.DeleteFunc(l.sharedFiles, func(other sharedFile) bool {
			return other.key == file.Path || cluster.IsPluginFile(file.Path) && path.Dir(other.key) == path.Dir(file.Path)
		})
		shipped = append(shipped, sharedFile{
			key: file.Path, digest: sha256.Sum256([]byte(file.SHA256)), classpathEntry: file.ClasspathEntry, isArchive: file.IsArchive,
			isPrivate: file.IsPrivate, open: func() (io.ReadCloser, error) { return file.Open(ctx) },
		})
	}
	l.sharedFiles = append(shipped, l.sharedFiles...)
}

// buildClasspath sorts the entries before flink-dist, as Flink's client does. The cluster's libraries follow it.
func (l launchPlan) buildClasspath() []string {
	classpath := []string{"."}
	for _, file := range slices.Concat(l.privateFiles, l.sharedFiles) {
		if file.key == distKey {
			slices.Sort(classpath)
		}
		if entry := file.classpathEntry; entry != "" && !cluster.IsPluginFile(entry) && !slices.Contains(classpath, entry) {
			classpath = append(classpath, entry)
		}
	}
	return classpath
}

package snapshot

import (
	"maps"
	"slices"
	"strings"
	"time"

	"drey/internal/lazyregexp"
	"drey/internal/storage"
)

// jobIndex holds the directories of Flink jobs by job id prefix, which is all that a savepoint's name contains.
type jobIndex map[string][]*scannedDirectory

const idPrefixSize = 6

var savepointName = lazyregexp.New(`^savepoint-([0-9a-f]{6})-`)

func indexJobs(directories []*scannedDirectory) jobIndex {
	index := jobIndex{}
	for _, s := range directories {
		if id := storage.Base(s.Path); isJobID(id) {
			index[id[:idPrefixSize]] = append(index[id[:idPrefixSize]], s)
		}
	}
	return index
}

// isUniqueID reports whether id identifies one job. With high availability every job may have the id zero, and users can
// configure a fixed id.
func (index jobIndex) isUniqueID(id string) bool {
	directoryCount := 0
	for _, s := range index[id[:idPrefixSize]] {
		if strings.HasSuffix(s.Path, id) {
			directoryCount++
		}
	}
	return directoryCount <= 1 && strings.Trim(id, "0") != ""
}

// getWriterKey returns a key that is equal for all directories that one Flink job wrote.
func (index jobIndex) getWriterKey(s *scannedDirectory) string {
	name := storage.Base(s.Path)
	if strings.HasPrefix(name, flatPrefix) && len(s.writerJobIDs) == 1 {
		name = slices.Collect(maps.Keys(s.writerJobIDs))[0]
	}
	// The ids that Flink derives from a cluster's name all start with one of these two prefixes.
	if match := savepointName().FindStringSubmatch(name); match != nil && match[1] != "000000" && match[1] != "ffffff" {
		switch directories := index[match[1]]; len(directories) {
		case 0:
			return match[1]
		case 1:
			name = storage.Base(directories[0].Path)
		default:
			name = findJobRunningAt(directories, s.oldestTime)
		}
	}
	if isJobID(name) && index.isUniqueID(name) {
		return name
	}
	return s.Path
}

// findJobRunningAt returns the id of the last job that started no later than at.
func findJobRunningAt(directories []*scannedDirectory, at time.Time) (id string) {
	var startTime time.Time
	for _, s := range directories {
		if s.oldestTime.After(startTime) && !s.oldestTime.After(at) {
			id, startTime = storage.Base(s.Path), s.oldestTime
		}
	}
	return id
}

func (index jobIndex) getLineageKeys(r runDirectories) (keys []string) {
	for _, s := range r {
		keys = append(append(keys, index.getWriterKey(s)), s.lineageKeys...)
		for id := range s.writerJobIDs {
			if index.isUniqueID(id) {
				keys = append(keys, id)
			}
		}
	}
	return keys
}

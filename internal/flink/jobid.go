// Package flink models Flink's versions, configuration, job ids and stack traces.
package flink

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"strings"
)

// JobID is Flink's id of one run: 32 hex digits.
type JobID string

// JobIDPrefix is the first half of every JobID of one job. It identifies an untracked copy even without the journal.
type JobIDPrefix string

// DeriveJobIDPrefix returns the prefix for a job of a project.
func DeriveJobIDPrefix(project, job string) JobIDPrefix {
	sum := sha256.Sum256([]byte("drey\x00" + project + "\x00" + job))
	return JobIDPrefix(hex.EncodeToString(sum[:8]))
}

// NewID returns a random id with the prefix.
func (i JobIDPrefix) NewID() JobID {
	var random [8]byte
	rand.Read(random[:])
	return JobID(string(i) + hex.EncodeToString(random[:]))
}

// Matches reports whether id has the prefix.
func (i JobIDPrefix) Matches(id JobID) bool { return strings.HasPrefix(string(id), string(i)) }

// IsInSequenceOf reports whether id is first, or a later job of the same batch run. Their ids differ only in the last four digits.
func (id JobID) IsInSequenceOf(first JobID) bool {
	const sharedLength = 28
	return len(id) > sharedLength && strings.HasPrefix(string(first), string(id[:sharedLength]))
}

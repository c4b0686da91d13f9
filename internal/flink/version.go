package flink

import (
	"cmp"
	"fmt"
	"strconv"

	"drey/internal/lazyregexp"
)

// Version is a Flink release, such as 1.20.3, 2.2.1 or 1.20.1-vendor.
type Version string

// The releases that drey is tested on, and the one it installs when none is named.
const (
	OldestVersion  Version = "1.18"
	NewestVersion  Version = "2.4"
	DefaultVersion Version = "2.2.1"
)

var minorVersionPattern = lazyregexp.New(`^(\d{1,3})\.(\d{1,3})\b`)

func (v Version) parseMajorMinor() (major, minor int) {
	if match := minorVersionPattern().FindStringSubmatch(string(v)); match != nil {
		major, _ = strconv.Atoi(match[1])
		minor, _ = strconv.Atoi(match[2])
	}
	return major, minor
}

// Compare orders minor versions. It ignores the patch number, which changes neither keys nor formats.
func (v Version) Compare(other Version) int {
	major, minor := v.parseMajorMinor()
	otherMajor, otherMinor := other.parseMajorMinor()
	return cmp.Or(cmp.Compare(major, otherMajor), cmp.Compare(minor, otherMinor))
}

// AtLeast reports whether v is of the same minor version as other, or a later one.
func (v Version) AtLeast(other Version) bool { return v.Compare(other) >= 0 }

// GetNewestPython returns the newest version of Python that PyFlink of version v supports.
func (v Version) GetNewestPython() string {
	switch {
	case v.AtLeast("2.4"):
		return "3.13"
	case v.AtLeast("2.1"):
		return "3.12"
	case v.AtLeast("1.19"):
		return "3.11"
	}
	return "3.10"
}

// CheckSupported returns an error for a version that drey does not run. It accepts a minor version after
// NewestVersion, since Flink keeps its public API within a major version.
func (v Version) CheckSupported() error {
	major, _ := v.parseMajorMinor()
	newestMajor, _ := NewestVersion.parseMajorMinor()
	if !v.AtLeast(OldestVersion) || major > newestMajor {
		return fmt.Errorf("drey runs Flink %s to %d.x, not %q", OldestVersion, newestMajor, v)
	}
	return nil
}

// Runtime selects a Flink distribution: the one in Home if that is set, else Version from drey's cache.
type Runtime struct {
	// Version is the Flink version, such as 2.2.1.
	Version Version `json:"version,omitempty"`
	// Home is the directory of a Flink distribution, if the job file or FLINK_HOME names one.
	Home string `json:"home,omitempty"`
}

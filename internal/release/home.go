package release

import (
	"path"
	"slices"
)

// HomeFile is a file in usrlib/ of flink.home, or one in its lib/ that is not a jar.
type HomeFile struct {
	// Path is relative to flink.home.
	Path string `json:"path"`
	// IsPrivate is true if not every user may read the file. It is not stored, and each launch reads it from flink.home.
	IsPrivate bool `json:"isPrivate,omitempty"`
	// IsLib is true if the file is among the job's libs.
	IsLib bool `json:"isLib,omitempty"`
}

// EqualExceptHome reports whether a and b would be equal if they had the same flink.home.
func EqualExceptHome(a, b Release) bool {
	files := slices.Concat(a.HomeFiles, b.HomeFiles)
	return Equal(a.withoutHomeFiles(files), b.withoutHomeFiles(files))
}

func (r Release) withoutHomeFiles(files []HomeFile) Release {
	r.Libs = slices.DeleteFunc(slices.Clone(r.Libs), func(library Artifact) bool {
		return slices.ContainsFunc(r.HomeFiles, func(file HomeFile) bool { return file.IsLib && path.Base(file.Path) == library.Name })
	})
	r.ShippedFiles = slices.DeleteFunc(slices.Clone(r.ShippedFiles), func(shipped ShippedFile) bool {
		return slices.ContainsFunc(files, func(file HomeFile) bool { return file.Path == shipped.Path })
	})
	return r
}

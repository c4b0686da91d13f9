package spec

import (
	"cmp"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"drey/internal/cluster"
	"drey/internal/flink/clientonly"
	"drey/internal/lazyregexp"
	"drey/internal/release"
)

var (
	archiveName = lazyregexp.New(`(?i)\.(tar\.gz|tar|tgz|jar|zip)$`)
	distJarName = lazyregexp.New(`^flink-dist.*\.jar$`)
)

// resolveClientSettings does for a YARN cluster what Flink's client does on the submitting machine. A recorded release is
// never resolved again, so one that has a rejected setting still recovers.
func (r *resolver) resolveClientSettings(clusterSettings, jobSettings settingMap) {
	if r.Release.Cluster.Type != cluster.YARN || !r.Release.Cluster.IsOwned() {
		return
	}
	settings := maps.Clone(clusterSettings)
	maps.Copy(settings, jobSettings)
	maps.DeleteFunc(settings, func(_ string, entry setting) bool { return entry.raw == "" })
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		if warning, err := clientonly.CheckSetting(key, settings[key].raw); err != nil {
			r.failf(settings[key].scalar, "%s: %w", settings[key].source, err)
		} else if warning != "" {
			r.warnOverridden("%s", warning)
		}
	}
	hasDisplayName := r.Release.Cluster.Mode == cluster.Application && string(r.Release.DisplayName) != r.job.name.raw
	if name := settings[nameSetting]; hasDisplayName && name.isSet() && name.raw != string(r.Release.DisplayName) {
		r.warnOverridden("display-name overrides %s in %s", nameSetting, name.source)
	}

	files := cmp.Or(settings[shipSetting].scalar, settings["yarn.ship-directories"].scalar)
	for _, localPath := range r.listShippedPaths(files) {
		r.shipPath(localPath, filepath.Base(localPath), files, false)
	}
	archives := settings["yarn.ship-archives"].scalar
	for _, localPath := range r.listShippedPaths(archives) {
		if !isFile(localPath) || !archiveName().MatchString(localPath) {
			r.failf(archives, "%s: %s is not an archive; name a .tar.gz, .tgz, .tar, .zip or .jar file", archives.key, localPath)
		}
		r.shipPath(localPath, filepath.Base(localPath), archives, true)
	}
	if source := settings["security.kerberos.krb5-conf.path"].scalar; source.isSet() {
		r.shipPath(r.resolveFile(source), cluster.KerberosConfigPath, source, false)
	}
	// The only accepted value is DISABLED.
	r.shipDistributionFiles(settings["yarn.classpath.include-user-jar"].isSet() || settings["yarn.per-job-cluster.include-user-jar"].isSet())
}

// shipDistributionFiles ships usrlib/ and the files in lib/ that are not jars. If isUserCode, the jars of usrlib/ become libs
// of the job instead.
func (r *resolver) shipDistributionFiles(isUserCode bool) {
	home, source := r.Release.Runtime.Home, cmp.Or(r.file.flink.Home, scalar{key: "FLINK_HOME"})
	for _, dir := range []string{"lib", "usrlib"} {
		if _, err := os.Stat(filepath.Join(home, dir)); home == "" || err != nil {
			continue
		}
		r.walkFiles(filepath.Join(home, dir), dir, source, func(localPath, target string) {
			isJar := strings.HasSuffix(target, ".jar")
			file := release.HomeFile{Path: target, IsPrivate: !isJar && cluster.IsPrivateFile(localPath), IsLib: isJar && isUserCode}
			switch {
			case isJar && dir == "lib":
				return // The provider ships these with Flink.
			case file.IsLib:
				r.appendArtifact(&r.Release.Libs, r.hashFile(localPath, source), source)
			case cluster.CheckFilePath(target) != nil && !isJar:
				r.warnOverridden("%s is not shipped: %v", localPath, cluster.CheckFilePath(target))
				return
			case !file.IsPrivate:
				r.shipPath(localPath, target, source, false)
			}
			r.Release.HomeFiles = append(r.Release.HomeFiles, file)
		})
	}
}

var (
	semicolonListItem = lazyregexp.New(`\s*(?:'((?:[^']|'')*)'|"([^"]*)"|([^;]+))`)
	commaListItem     = lazyregexp.New(`\s*(?:'((?:[^']|'')*)'|"([^"]*)"|([^,]+))`)
)

// listShippedPaths returns the local paths in a setting of either of Flink's list syntaxes: a;b or [a, b].
func (s *scope) listShippedPaths(source scalar) (paths []string) {
	text, item := strings.TrimSpace(s.expandVariables(source)), semicolonListItem
	if strings.HasPrefix(text, "[") && strings.HasSuffix(text, "]") {
		text, item = text[1:len(text)-1], commaListItem
	}
	for _, match := range item().FindAllStringSubmatch(text, -1) {
		location := strings.ReplaceAll(match[1], "''", "'") + match[2] + strings.TrimSpace(match[3])
		if location == "" {
			continue
		}
		source.raw = string(release.Literal(strings.TrimPrefix(strings.TrimPrefix(location, "file://"), "file:")))
		localPath := s.resolveFile(source)
		// Flink's client names a directory after the target of a link, and a file after the link.
		if realPath, err := filepath.EvalSymlinks(localPath); err == nil && !isFile(localPath) {
			localPath = realPath
		}
		paths = append(paths, localPath)
	}
	return paths
}

// shipPath adds a file, or all files below a directory, to the release under target.
func (r *resolver) shipPath(localPath, target string, source scalar, isArchive bool) {
	r.walkFiles(localPath, target, source, func(localPath, target string) {
		if distJarName().MatchString(path.Base(target)) {
			return
		}
		if err := cluster.CheckFilePath(target); err != nil {
			r.failf(source, "%s: %w; rename the file, or put it in an archive under yarn.ship-archives", source.key, err)
		}
		file := release.ShippedFile{Path: target, IsArchive: isArchive, Artifact: r.addArtifact(r.hashFile(localPath, source))}
		switch index := slices.IndexFunc(r.Release.ShippedFiles, func(other release.ShippedFile) bool { return pathsOverlap(other.Path, target) }); {
		case index < 0:
			r.Release.ShippedFiles = append(r.Release.ShippedFiles, file)
		case r.Release.ShippedFiles[index] != file:
			r.failf(source, "%s: two different files would be shipped as %s; remove or rename one", source.key,
				min(target, r.Release.ShippedFiles[index].Path))
		}
	})
}

// pathsOverlap reports whether a and b are equal, or one is a parent directory of the other.
func pathsOverlap(a, b string) bool {
	rest, isPrefix := strings.CutPrefix(max(a, b), min(a, b))
	return isPrefix && (rest == "" || rest[0] == '/')
}

// walkFiles follows symbolic links, and stops at the first error.
func (s *scope) walkFiles(localPath, target string, source scalar, visit func(localPath, target string)) {
	if s.err != nil {
		return
	}
	if isFile(localPath) {
		visit(localPath, target)
		return
	}
	entries, err := os.ReadDir(localPath)
	s.recordKeyError(source, err)
	for _, entry := range entries {
		s.walkFiles(filepath.Join(localPath, entry.Name()), path.Join(target, entry.Name()), source, visit)
	}
}

// warnUnreachableFiles reports each entry of files: that no argument names and that is not in the working directory.
func (r *resolver) warnUnreachableFiles() {
	for _, file := range r.Release.Files {
		if slices.ContainsFunc(r.Release.Args, func(arg release.Arg) bool { return arg.File != nil && arg.File.Name == file.Name }) {
			continue
		}
		if r.Release.Cluster.Mode == cluster.Session {
			r.warnOverridden("files: a job in a session can read %s only through an argument that names it; "+
				"add one, or use mode: application", file.Name)
		} else if err := r.Release.CheckJobFile(file); err != nil {
			r.warnOverridden("files: the job cannot read %s, because %v; rename it, or name it in an argument", file.Name, err)
		}
	}
}

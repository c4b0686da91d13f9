package cluster

import (
	"archive/zip"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"drey/internal/lazyregexp"
)

// KerberosConfigPath is the path of the File that security.kerberos.krb5-conf.path names.
const KerberosConfigPath = "krb5.conf"

// PluginsDirectory has a subdirectory for each of Flink's plugins. A File in one replaces the distribution's plugin of that name.
const PluginsDirectory = "plugins"

// IsPluginFile reports whether filePath is below PluginsDirectory.
func IsPluginFile(filePath string) bool { return strings.HasPrefix(filePath, PluginsDirectory+"/") }

// File is a file in the working directory of each process of a cluster.
type File struct {
	// Path is relative to the working directory.
	Path, SHA256 string
	// IsArchive: Path is a directory into which the file is unpacked.
	IsArchive bool
	// IsPrivate: the file is on this machine, where it may be absent or unreadable. Only this user may read a stored copy.
	IsPrivate bool
	// ClasspathEntry is what the file adds to the class path, if anything.
	ClasspathEntry string
	Open           func(context.Context) (io.ReadCloser, error)
}

var (
	// A NodeManager writes each path, unescaped, into a shell script.
	validFilePath    = lazyregexp.New(`^[\w./+=@-]+$`)
	reservedFilePath = lazyregexp.New(`^(config\.yaml|flink-conf\.yaml|log4j\.properties|logback\.xml|krb5\.keytab|(flink-dist|fatal-exit|exit-guard)\.jar|` +
		`(config\.yaml|flink-conf\.yaml|krb5\.keytab)\.encrypted|drey-[^/]*\.(jar|sh|encrypted)|lib|usrlib|plugins|drey-python|tmp|` +
		`container_tokens|(launch_container|default_container_executor.*)\.sh)$`)
)

// CheckFilePath returns why a File cannot have filePath, or nil.
func CheckFilePath(filePath string) error {
	switch {
	case !validFilePath().MatchString(filePath):
		return fmt.Errorf("the name %q has a character other than ASCII letters, digits and ._+=@-", filePath)
	case reservedFilePath().MatchString(filePath):
		return fmt.Errorf("the name %s is reserved in the working directory of Flink's processes", filePath)
	}
	return nil
}

// CheckJobFileName is CheckFilePath for an entry of files:, which must not override the nodes' Hadoop configuration.
func CheckJobFileName(name string) error {
	if slices.Contains([]string{"core-site.xml", "hdfs-site.xml", "yarn-site.xml"}, name) {
		return fmt.Errorf("the name %s would override Hadoop's configuration", name)
	}
	return CheckFilePath(name)
}

// IsPrivateFile reports whether the file at localPath exists, and some users may not read it.
func IsPrivateFile(localPath string) bool {
	const othersRead = 0o004
	info, err := os.Stat(localPath)
	return err == nil && info.Mode()&othersRead == 0
}

// GetClasspathEntry returns filePath for a jar and its directory for any other file, as Flink's client does.
func GetClasspathEntry(filePath string) string {
	if strings.HasSuffix(filePath, ".jar") {
		return filePath
	}
	return path.Dir(filePath)
}

// WriteFiles copies files into dir, unpacks the archives, and returns their class path entries below dir.
func WriteFiles(ctx context.Context, dir string, files []File) (classpath []string, err error) {
	for _, file := range files {
		write := CopyContent
		if file.IsArchive {
			write = unpackArchive
		}
		if err := write(ctx, filepath.Join(dir, file.Path), file.Open); err != nil && !file.IsPrivate {
			return nil, fmt.Errorf("copying %s: %w", file.Path, err)
		}
		classpath = append(classpath, filepath.Join(dir, file.ClasspathEntry))
	}
	slices.Sort(classpath)
	return slices.Compact(classpath), nil
}

// unpackArchive selects the format by the extension of directory, as YARN does.
func unpackArchive(ctx context.Context, directory string, open func(context.Context) (io.ReadCloser, error)) error {
	archive := directory + ".packed"
	defer os.Remove(archive)
	if err := errors.Join(CopyContent(ctx, archive, open), os.RemoveAll(directory), os.MkdirAll(directory, 0o700)); err != nil {
		return err
	}
	if extension := strings.ToLower(filepath.Ext(directory)); extension == ".zip" || extension == ".jar" {
		entries, err := zip.OpenReader(archive)
		if err != nil {
			return err
		}
		defer entries.Close()
		return os.CopyFS(directory, entries)
	}
	if output, err := exec.CommandContext(ctx, "tar", "-xof", archive, "-C", directory).CombinedOutput(); err != nil {
		return fmt.Errorf("tar: %w: %.500s", err, output)
	}
	return nil
}

// CopyContent writes the content that open returns to target, and creates its parent directories.
func CopyContent(ctx context.Context, target string, open func(context.Context) (io.ReadCloser, error)) error {
	content, err := open(ctx)
	if err != nil {
		return err
	}
	defer content.Close()
	if err := os.MkdirAll(filepath.Dir(target), 0o700); err != nil {
		return err
	}
	// YARN makes every file executable too.
	file, err := os.OpenFile(target, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o700)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Close())
}

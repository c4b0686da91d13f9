package dist

import (
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"drey/internal/flink"
	"drey/internal/lazyregexp"
)

const (
	oldestJava = 11
	newestJava = 25
	// newestJavaWithSecurityManager is the last long-term release on which Subject.getSubject works.
	newestJavaWithSecurityManager = 21
)

// JavaRange is the inclusive range of Java major versions that a program runs on.
type JavaRange struct {
	Program        string
	Oldest, Newest int
}

// FindJava selects the Java for a Flink release without plugins or Hadoop.
func FindJava(version flink.Version) (Java, error) {
	return SelectJava(GetJavaRange(flink.Runtime{Version: version}, ""))
}

// GetJavaRange returns the Java versions for a Flink runtime. Every release runs on newestJava (TestVersionMatrix), but
// an old Hadoop client in its plugins, its lib directory or hadoopClasspath does not.
func GetJavaRange(runtime flink.Runtime, hadoopClasspath string) JavaRange {
	supported := JavaRange{Program: "Flink " + string(runtime.Version), Oldest: oldestJava, Newest: newestJava}
	installed, _ := FindInstalled(runtime) // A release that is yet to be installed has neither.
	restrictNewest := func(library string, newest int) {
		if newest < supported.Newest {
			supported.Program, supported.Newest = fmt.Sprintf("Flink %s with %s", runtime.Version, library), newest
		}
	}
	hasS3Plugin := installed.HasPlugin(S3Hadoop) || installed.HasPlugin(S3Presto)
	if hasS3Plugin && !runtime.Version.AtLeast("2.4") {
		restrictNewest("its S3 plugin", newestJavaWithSecurityManager)
	}
	jars := slices.Clone(installed.LibraryJars)
	for _, entry := range filepath.SplitList(hadoopClasspath) {
		matches, _ := filepath.Glob(entry) // An entry that is no valid pattern names no version.
		jars = append(jars, matches...)
	}
	for _, jar := range jars {
		if match := hadoopJarPattern().FindStringSubmatch(filepath.Base(jar)); match != nil {
			restrictNewest("Hadoop "+match[1], GetNewestJavaForHadoop(match[1]))
		}
	}
	return supported
}

var hadoopJarPattern = lazyregexp.New(`^(?:hadoop-common|hadoop-client-api|flink-shaded-hadoop-\d(?:-uber)?)-(\d+\.\d+\.\d+).*\.jar$`)

// GetNewestJavaForHadoop returns the newest Java for a Hadoop version. Before 3.4.3, Hadoop calls Subject.getSubject.
func GetNewestJavaForHadoop(version string) int {
	var numbers []int
	for part := range strings.SplitSeq(version, ".") {
		number, _ := strconv.Atoi(part)
		numbers = append(numbers, number)
	}
	if slices.Compare(numbers, []int{3, 4, 3}) < 0 {
		return newestJavaWithSecurityManager
	}
	return newestJava
}

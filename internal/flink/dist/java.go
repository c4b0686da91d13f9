package dist

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"drey/internal/lazyregexp"
)

// Java is a Java runtime on this machine.
type Java struct {
	// Path is the java program.
	Path string
	// Home is the installation directory.
	Home string
	// Version is the full version, such as 17.0.15.
	Version string
	// Major is 8 for 1.8.0 and 17 for 17.0.15.
	Major int
	// Notice explains why this runtime is used instead of the default one. It is empty for the default.
	Notice string
}

// SelectJava returns the Java in $JAVA_HOME, else the one on $PATH if it is in the range, else the newest installed one
// that is. $JAVA_HOME is the user's decision, so it may be newer than the range.
func SelectJava(supported JavaRange) (Java, error) {
	requirement := fmt.Sprintf("%s needs Java %d to %d", supported.Program, supported.Oldest, supported.Newest)
	if home := os.Getenv("JAVA_HOME"); home != "" {
		supported.Newest = math.MaxInt
		java, err := supported.checkJava(filepath.Join(home, "bin", "java"), "in JAVA_HOME ("+home+")")
		if err != nil {
			return Java{}, fmt.Errorf("%w. %s: set JAVA_HOME to one, or unset it", err, requirement)
		}
		return java, nil
	}
	java, defaultErr := supported.checkJava("java", "on PATH")
	if defaultErr == nil {
		return java, nil
	}
	candidates := slices.DeleteFunc(listInstalledJavas(), func(java Java) bool {
		return java.Major < supported.Oldest || java.Major > supported.Newest
	})
	if len(candidates) == 0 {
		// A Java after newestJava is untested, but not known to fail.
		if supported.Newest == newestJava && java.Major > newestJava {
			java.Notice = fmt.Sprintf("using Java %s: %s is tested up to Java %d", java.Version, supported.Program, newestJava)
			return java, nil
		}
		return Java{}, fmt.Errorf("%w. %s: install Java %d, or set JAVA_HOME to it", defaultErr, requirement, supported.Newest)
	}
	java = slices.MaxFunc(candidates, func(a, b Java) int { return cmp.Compare(a.Major, b.Major) })
	java.Notice = fmt.Sprintf("using Java %s in %s: %s, and %s", java.Version, java.Home, requirement, defaultErr)
	return java, nil
}

func (r JavaRange) checkJava(program, location string) (Java, error) {
	path, err := exec.LookPath(program)
	if err != nil {
		return Java{}, fmt.Errorf("there is no Java %s", location)
	}
	java, err := IdentifyJava(path)
	switch {
	case err != nil:
		return Java{}, fmt.Errorf("the Java %s does not work: %w", location, err)
	case java.Major < r.Oldest:
		return Java{}, fmt.Errorf("Java %s %s is too old", java.Version, location)
	case java.Major > r.Newest:
		return java, fmt.Errorf("Java %s %s is too new", java.Version, location)
	}
	return java, nil
}

// javaHomePatterns match the directories where package and version managers install JDKs. ~ is the user's home.
var javaHomePatterns = []string{
	"/usr/lib/jvm/*", "/usr/lib64/jvm/*", "/usr/java/*", "/opt/java/*",
	"/Library/Java/JavaVirtualMachines/*/Contents/Home", "~/Library/Java/JavaVirtualMachines/*/Contents/Home",
	"/opt/homebrew/opt/openjdk*/libexec/openjdk.jdk/Contents/Home", "/usr/local/opt/openjdk*/libexec/openjdk.jdk/Contents/Home",
	"~/.sdkman/candidates/java/*", "~/.jdks/*", "~/.asdf/installs/java/*", "~/.local/share/mise/installs/java/*",
}

func listInstalledJavas() []Java {
	var installed []Java
	for _, pattern := range javaHomePatterns {
		pattern = strings.Replace(pattern, "~", os.Getenv("HOME"), 1)
		programs, _ := filepath.Glob(filepath.Join(pattern, "bin", "java")) // A malformed $HOME matches nothing.
		for _, program := range programs {
			if java, err := IdentifyJava(program); err == nil {
				installed = append(installed, java)
			}
		}
	}
	return installed
}

// javaVersionPattern matches both a runtime's release file and the output of java -version.
var javaVersionPattern = lazyregexp.New(`(?m)(?:^JAVA_VERSION=|^\w+ version )"((?:1\.)?(\d{1,3})[^"]*)"`)

// IdentifyJava returns the runtime that a java program belongs to.
func IdentifyJava(path string) (Java, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return Java{}, err
	}
	resolved, err := filepath.EvalSymlinks(path)
	if err != nil {
		return Java{}, err
	}
	home := filepath.Join(resolved, "..", "..")
	release, _ := os.ReadFile(filepath.Join(home, "release"))
	match := javaVersionPattern().FindSubmatch(release)
	if match == nil {
		// A version manager's shim and the stub of macOS have no release file.
		ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
		defer cancel()
		output, _ := exec.CommandContext(ctx, path, "-version").CombinedOutput()
		if match = javaVersionPattern().FindSubmatch(output); match == nil {
			return Java{}, fmt.Errorf("%s -version printed %.200q", path, output)
		}
	}
	major, err := strconv.Atoi(string(match[2]))
	return Java{Path: path, Home: home, Version: string(match[1]), Major: major}, err
}

package yarn

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"drey/internal/flink/dist"
	"drey/test/fixture"
	"drey/test/tier"
	"drey/test/wait"
)

// fakeJava prints its class path and arguments, and on a second line whether its temporary directory is the container's.
// It runs until its standard input is closed.
const fakeJava = `#!/bin/bash
for argument; do [[ $argument == -XX:SharedArchiveFile=* ]] && archive=${argument#*=}; done
case $* in
*-Xshare:dump*) echo $$ >dump.pid; echo "$*" >"$archive"; eval "$ON_DUMP"; exit ;;
*-Xshare:on*) exit 0 ;;
esac
if [[ $1 == -XX:DumpLoadedClassList=* && -p /dev/stdin ]]; then
	printf 'org/apache/flink/streaming/runtime/tasks/StreamTask\nlog/Filter\ntruncated' >"${1#*=}"
fi
arguments=$* temp_option="-Djava.io.tmpdir=$PWD/tmp "
echo "$CLASSPATH ${arguments/"$temp_option"/}"
[[ $arguments == *"$temp_option"* ]] && echo "temporary files: container" || echo "temporary files: elsewhere"
read -r
exit 0`

// fakeNode has a NodeManager's cache and a Hadoop configuration directory.
type fakeNode struct {
	*testing.T
	dir, javaHome string
	containerMB   int
	env           []string
}

func newFakeNode(t *testing.T) *fakeNode {
	if runtime.GOOS != "linux" {
		t.Skip("YARN's nodes run Linux")
	}
	t.Parallel()
	n := &fakeNode{T: t, dir: t.TempDir(), containerMB: 4096}
	n.javaHome = n.dir + "/jdk"
	n.writeFile("jdk/bin/java", fakeJava)
	n.writeFile("jdk/lib/modules", "")
	n.writeFile("conf/core-site.xml", "from the directory")
	writeJar(t, n.dir+"/cache/dist.jar", "")
	writeJar(t, n.dir+"/hadoop/common.jar", "")
	return n
}

func (n *fakeNode) writeFile(name, content string) {
	path := filepath.Join(n.dir, name)
	requireNoError(n.T, os.MkdirAll(filepath.Dir(path), 0o700))
	requireNoError(n.T, os.WriteFile(path, []byte(content), 0o700))
}

// removeBuildDelays makes a build start at once, at the normal priority.
func removeBuildDelays(script []byte) []byte {
	return []byte(strings.NewReplacer("delay_seconds=10", "delay_seconds=0", "niceness=19", "niceness=0").Replace(string(script)))
}

func writeLauncherFiles(t *testing.T, dir string) {
	requireNoError(t, os.WriteFile(filepath.Join(dir, launcherKey), launcherScript, 0o600))
	requireNoError(t, os.WriteFile(filepath.Join(dir, archiveScriptKey), removeBuildDelays(archiveScript), 0o600))
}

func (n *fakeNode) newContainer(args ...string) *exec.Cmd {
	launcherArgs := []string{launcherKey, "taskmanager", strconv.Itoa(n.containerMB), n.javaHome + "/bin/java"}
	command := exec.CommandContext(n.Context(), "/bin/bash", append(launcherArgs, args...)...)
	command.Dir, command.SysProcAttr = n.TempDir(), &syscall.SysProcAttr{Setsid: true}
	command.Env = append([]string{fmt.Sprintf("CLASSPATH=.:%s:%[2]s/conf:%[2]s/hadoop/*", distKey, n.dir)}, n.env...)
	writeLauncherFiles(n.T, command.Dir)
	requireNoError(n.T, os.Symlink(n.dir+"/cache/dist.jar", filepath.Join(command.Dir, distKey)))
	return command
}

// assertOutput runs a container that exits at once, and expects each text in its output.
func (n *fakeNode) assertOutput(args []string, expectedTexts ...string) {
	n.Helper()
	output, err := n.newContainer(args...).CombinedOutput()
	for _, expected := range expectedTexts {
		if err != nil || !strings.Contains(string(output), expected) {
			n.Errorf("with %q the output is %q (%v), expected %q in it", args, output, err, expected)
		}
	}
}

// startContainer waits for a container's first output. It returns its directory, and a function that terminates it.
func (n *fakeNode) startContainer(args ...string) (dir string, terminate func()) {
	command := n.newContainer(args...)
	input, err := command.StdinPipe()
	requireNoError(n.T, err)
	output, err := command.StdoutPipe()
	requireNoError(n.T, err)
	requireNoError(n.T, command.Start())
	terminate = func() {
		_ = input.Close()
		_ = command.Wait() // A second call fails.
	}
	n.Cleanup(terminate)
	_, err = output.Read(make([]byte, 1))
	requireNoError(n.T, err)
	return command.Dir, terminate
}

func (n *fakeNode) waitUntil(description string, condition func() bool) {
	n.Helper()
	if err := wait.Until(n.Context(), 3*time.Minute, 20*time.Millisecond, condition); err != nil {
		n.Fatalf("waiting for %s: %v", description, err)
	}
}

// runBuild runs a container until its build has exited.
func (n *fakeNode) runBuild(args ...string) {
	n.Helper()
	dir, terminate := n.startContainer(args...)
	defer terminate()
	// The build deletes the list when it exits.
	n.waitUntil("the build", func() bool { return !fileExists(dir + "/drey-classes.list") })
}

func fileExists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func (n *fakeNode) assertArchiveCount(expected int) []string {
	n.Helper()
	archives, _ := filepath.Glob(n.dir + "/cache/drey-classes/*.jsa")
	if len(archives) != expected {
		n.Fatalf("the node has the archives %q, expected %d", archives, expected)
	}
	return archives
}

func (n *fakeNode) backdateFile(path string) {
	requireNoError(n.T, os.Chtimes(path, time.Time{}, time.Now().Add(-25*time.Hour)))
}

const (
	listOption = "-XX:DumpLoadedClassList="
	// unchangedLaunch ends the output of a Java that got only the argument Main.
	unchangedLaunch = "/hadoop/* Main\n"
)

var mainOnly = []string{"Main"}

func TestArchiveIsUsedUntilAJarOrTheJavaChanges(t *testing.T) {
	for _, changed := range []string{"cache/dist.jar", "hadoop/common.jar", "hadoop/added.jar", "jdk/lib/modules"} {
		t.Run(changed, func(t *testing.T) {
			n := newFakeNode(t)
			n.runBuild("Main")
			n.assertOutput(mainOnly, "-XX:SharedArchiveFile="+n.assertArchiveCount(1)[0]+" Main",
				"drey-absent/../.:flink-dist.jar:/drey-absent/../"+n.dir+"/conf:"+n.dir+"/hadoop/* ")
			n.assertOutput([]string{"-XX:+UseZGC", "Main"}, listOption)
			n.writeFile(changed, "changed")
			n.assertOutput(mainOnly, listOption)
		})
	}
}

func TestVersionedClassesAreNotArchived(t *testing.T) {
	n := newFakeNode(t)
	n.writeFile("hadoop/log.jar", "META-INF/versions/9/log/Filter.class")
	n.env = []string{`ON_DUMP=cp drey-classes.list.filtered "$archive"`}
	n.runBuild("Main")
	const expected = "org/apache/flink/streaming/runtime/tasks/StreamTask\n"
	if content, err := os.ReadFile(n.assertArchiveCount(1)[0]); string(content) != expected {
		t.Errorf("the archive was built from %q (%v), expected %q", content, err, expected)
	}
}

func TestUsersJavaOptionsDisableTheArchive(t *testing.T) {
	n := newFakeNode(t)
	for _, option := range []string{
		"-Xshare:off", "-XX:SharedArchiveFile=a", "-XX:ArchiveClassesAtExit=a", "-XX:AOTCache=a", "-XX:+AutoCreateSharedArchive",
		"-Xbootclasspath/a:a", "-cp", "@options", "-XX:VMOptionsFile=a",
	} {
		n.env = nil
		n.assertOutput([]string{option, "Main"}, "/hadoop/* "+option+" Main\n")
		n.env = []string{"JAVA_TOOL_OPTIONS=" + option}
		n.assertOutput(mainOnly, unchangedLaunch)
	}
}

func TestTemporaryFilesAreInTheContainerUnlessTheUserSetsADirectory(t *testing.T) {
	const usersOption = "-Djava.io.tmpdir=/scratch"
	n := newFakeNode(t)
	n.assertOutput(mainOnly, "temporary files: container")
	n.assertOutput([]string{"-Xshare:off", "Main"}, "temporary files: container")
	n.assertOutput([]string{usersOption, "Main"}, usersOption, "temporary files: elsewhere")
	n.env = []string{"JAVA_TOOL_OPTIONS=" + usersOption}
	n.assertOutput(mainOnly, "temporary files: elsewhere")
}

func TestJavaStartsUnchangedWhereAnArchiveIsUnsafe(t *testing.T) {
	for name, prepare := range map[string]func(n *fakeNode, archiveDir string) error{
		"Java 8": func(n *fakeNode, _ string) error { return os.Remove(n.javaHome + "/lib/modules") },
		"class file": func(n *fakeNode, _ string) error {
			n.writeFile("conf/org/Patched.class", "")
			return nil
		},
		"writable by the group": func(_ *fakeNode, archiveDir string) error {
			return fixture.Run(exec.Command("mkdir", "-m", "770", archiveDir))
		},
		"symbolic link": func(n *fakeNode, archiveDir string) error { return os.Symlink(n.dir+"/conf", archiveDir) },
	} {
		t.Run(name, func(t *testing.T) {
			n := newFakeNode(t)
			requireNoError(t, prepare(n, n.dir+"/cache/drey-classes"))
			n.assertOutput(mainOnly, unchangedLaunch)
		})
	}
}

func TestFailedBuildIsRepeatedAfterADay(t *testing.T) {
	n := newFakeNode(t)
	n.env = []string{"ON_DUMP=false"}
	n.runBuild("Main")
	n.assertOutput(mainOnly, unchangedLaunch)
	n.backdateFile(n.assertArchiveCount(1)[0])
	n.assertOutput(mainOnly, listOption)
}

func TestBuildNeedsFreeMemory(t *testing.T) {
	n := newFakeNode(t)
	n.containerMB = 400
	n.runBuild("Main")
	n.assertArchiveCount(0)
}

func TestBuildExitsWithItsContainer(t *testing.T) {
	n := newFakeNode(t)
	n.env = []string{"ON_DUMP=exec sleep 600"}
	dir, terminate := n.startContainer("Main")
	n.waitUntil("the draft", func() bool { return fileExists(n.dir + "/cache/drey-classes/draft") })
	pid, err := os.ReadFile(dir + "/dump.pid")
	requireNoError(t, err)
	terminate()
	n.waitUntil("the build's exit", func() bool {
		command, _ := os.ReadFile("/proc/" + strings.TrimSpace(string(pid)) + "/cmdline")
		return len(command) == 0 && !fileExists(n.dir+"/cache/drey-classes/draft")
	})
	n.assertArchiveCount(0)
}

func TestOnlyUnusedArchivesAreEvicted(t *testing.T) {
	n := newFakeNode(t)
	for index := range 4 {
		n.writeFile(fmt.Sprintf("cache/drey-classes/%d.jsa", index), "archive")
	}
	n.runBuild("Main")
	n.backdateFile(n.assertArchiveCount(4)[0])
	n.assertOutput(mainOnly, listOption)
	n.runBuild("Main")
	n.assertOutput(mainOnly, "-XX:SharedArchiveFile="+n.assertArchiveCount(4)[3])
}

// probeSource prints two resources that are both in a directory and in a later jar. It has the name of the marker class.
const probeSource = `package org.apache.flink.streaming.runtime.tasks;
public class StreamTask {
    public static void main(String[] args) throws Exception {
        for (String name : new String[] {"drey-java.sh", "core-site.xml"}) {
            System.out.println(name + " has the protocol " + ClassLoader.getSystemResource(name).getProtocol());
        }
        Class.forName("hadoop.Last");
        new java.util.concurrent.ConcurrentSkipListMap<String, String>().put("so that the list", "has a later line");
        System.in.read();
    }
}`

func TestEveryJavaStartsWithAndWithoutItsArchive(t *testing.T) {
	tier.RequireExtended(t)
	const mainClass = "org.apache.flink.streaming.runtime.tasks.StreamTask"
	resourceLines := []string{"drey-java.sh has the protocol file", "core-site.xml has the protocol file"}
	for _, major := range []int{8, 11, 17, 21, 25} {
		t.Run(strconv.Itoa(major), func(t *testing.T) {
			n := newFakeNode(t)
			java, err := fixture.ProvideJava(t.Context(), dist.JavaRange{Program: "the test", Oldest: major, Newest: major})
			requireNoError(t, err)
			n.javaHome = java.Home
			n.writeFile("source/StreamTask.java", probeSource)
			n.writeFile("source/Last.java", "package hadoop; public class Last {}")
			build := exec.Command("bash", "-c", `cd source && touch drey-java.sh core-site.xml && "$0/bin/javac" -d . *.java &&
				"$0/bin/jar" cf ../cache/dist.jar org drey-java.sh && "$0/bin/jar" cf ../hadoop/common.jar hadoop core-site.xml`, java.Home)
			build.Dir = n.dir
			requireNoError(t, fixture.Run(build))
			args := []string{"-verbose:class", mainClass}
			if major == 8 {
				n.assertOutput(args, resourceLines...)
				return
			}
			n.runBuild(mainClass)
			archive := n.assertArchiveCount(1)[0]
			n.assertOutput(args, append(resourceLines, mainClass+" source: shared objects file", "hadoop.Last source: shared objects file")...)

			content, err := os.ReadFile(archive)
			requireNoError(t, err)
			requireNoError(t, os.Chmod(archive, 0o600))
			half := len(content) / 2
			for _, corrupt := range [][]byte{content[:half], append(content[:half:half], make([]byte, half)...), []byte("text")} {
				requireNoError(t, os.WriteFile(archive, corrupt, 0o600))
				n.assertOutput(args, append(resourceLines, "hadoop.Last source: file:")...)
			}
		})
	}
}

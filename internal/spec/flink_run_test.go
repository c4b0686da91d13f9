package spec

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"drey/internal/flink"
	"drey/internal/flink/dist"
	"drey/test/maven"
	"drey/test/tier"
)

// runFragments are pieces of command lines. A comma separates words.
var runFragments = strings.Fields(`
	-p,2 -p3 -p=4 --parallelism,5 --parallelism=6 -parallelism,7 -parallelism12 --par,8 -pa,9 -p,-1 -p --p,2 -dp2 -dn -nd -dx -d=1 --detached=1 --det
	-c,a.B -ca.C --class,a.D --class=a.E --cla,a.F -class,a.G -c,"a.H" -C,file:///x.jar --classpath=file:///y.jar -classpath,file:///z.jar
	-j,a.jar -jb.jar --jarfile=c.jar --jar,d.jar -jar,e.jar --j,f.jar -a,one,two --arguments,a.jar,x -athree -a=four -ab=c
	-Dk=v -Dk=w -D,k=x -D,k,y -Dk -D,k -D=k=z -Dl=a=b -Dl= -D,l=-p -Dexecution.target=local -Dyarn.application.queue=d -Dparallelism.default=3
	-m,host:1 -mhost:2 --jobmanager=host:3 -m,yarn-cluster -m,yarn-cluster -myarn-cluster -t,remote -t,yarn-per-job --target=local -e,remote -tlocal
	-yid,application_1_0001 --yarnapplicationId=application_2_0002 -yqu,q -yqu,r --yarnqueue=s -yqu=t --yarnq,u -ynm,name --yarnname=other -ynl,label
	-yat,type -ys,2 --yarnslots,3 -yD,k=y1 -yD,k,y2 -yDk=y3 -yD,yarn.application.queue=y -yd -yq -z,ns -yz,ns
	-s,/sp1 -s/sp2 --fromSavepoint=/sp3 -n -sae -rm,CLAIM -cm,NO_CLAIM -v -h -host --input -input -name -topic -x --x=1 -5 - -- a.jar a.jar word "quoted"`)

// clientResult is a line that testdata/ParseRunLines.java prints.
type clientResult struct {
	SyntaxError, ValueError, Jar, Class string
	Args, Classpath                     []string
	Parallelism                         int
	Config                              flink.Config
	IsHelp                              bool
}

func runFlinkParser(t *testing.T, lines [][]string) *json.Decoder {
	t.Helper()
	requireSuccess := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	// It is the last version with all of YARN's flags and targets.
	flinkDist, err := dist.FindOrInstall(t.Context(), flink.Runtime{Version: "1.20.6"}, func(line string) { t.Log(line) })
	requireSuccess(err)
	pom, err := os.ReadFile("../../test/hadooptest/pom.xml")
	requireSuccess(err)
	hadoop, err := maven.FetchJars(t.Context(), "hadoop", "3.4.3", pom)
	requireSuccess(err)
	var input bytes.Buffer
	for _, words := range lines {
		requireSuccess(json.NewEncoder(&input).Encode(words))
	}
	classpath := filepath.Join(flinkDist.Home, "lib", "*") + ":" + filepath.Join(hadoop, "*")
	results := filepath.Join(t.TempDir(), "results")
	command := exec.Command("java", "-XX:TieredStopAtLevel=1", "-Djava.io.tmpdir="+t.TempDir(), "-cp", classpath, "testdata/ParseRunLines.java", results)
	command.Stdin = &input
	if output, err := command.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	output, err := os.ReadFile(results)
	requireSuccess(err)
	return json.NewDecoder(bytes.NewReader(output))
}

func TestParseRunCommandMatchesFlinksClient(t *testing.T) {
	tier.RequireExtended(t)
	random := rand.New(rand.NewPCG(1, 2))
	lines := make([][]string, 20000)
	for i := range lines {
		for range 1 + random.IntN(5) {
			lines[i] = append(lines[i], strings.Split(runFragments[random.IntN(len(runFragments))], ",")...)
		}
		if i%4 != 0 {
			lines[i] = append(lines[i], "job.jar", "-p", "argument")
		}
	}
	results, comparedCount, mismatchCount := runFlinkParser(t, lines), 0, 0
	for _, words := range lines {
		var expected clientResult
		if err := results.Decode(&expected); err != nil {
			t.Fatal(err)
		}
		line, err := parseRunCommand(append([]string{"run"}, words...), "")
		mismatch := ""
		switch isRejected := expected.SyntaxError != "" || expected.IsHelp || strings.HasPrefix(expected.Jar, "-"); {
		case expected.ValueError != "": // Values are checked when the job file is read.
		case isRejected != (err != nil):
			mismatch = fmt.Sprintf("the error is %v, and Flink returned %+v", err, expected)
		case !isRejected:
			comparedCount++
			mismatch = compareRunCommand(line, expected)
		}
		if mismatch != "" {
			t.Errorf("%q: %s", words, mismatch)
			if mismatchCount++; mismatchCount == 20 {
				t.FailNow()
			}
		}
	}
	if t.Logf("compared %d accepted lines", comparedCount); comparedCount < len(lines)/4 {
		t.Error("too few lines are valid")
	}
}

func compareRunCommand(line runCommand, expected clientResult) string {
	address := ""
	if host := expected.Config["rest.address"]; host != "" {
		address = host + ":" + expected.Config["rest.port"]
	}
	if strings.HasPrefix(line.config[targetSetting], "yarn") && address == "" {
		line.jobManager = "" // It only selected YARN.
	}
	line.config[targetSetting] = cmp.Or(line.config[targetSetting], "remote")
	actual := []any{line.jar, line.class, line.args, line.classpath, cmp.Or(line.parallelism, "-1"), line.jobManager}
	expectedValues := []any{expected.Jar, expected.Class, expected.Args, expected.Classpath, strconv.Itoa(expected.Parallelism), address}
	keys := []string{"k", "l", flink.RestorePath.Name(flink.NewestVersion)}
	for _, flag := range runFlags {
		keys = append(keys, flag.setting)
	}
	for _, key := range slices.Compact(keys) {
		actual, expectedValues = append(actual, line.config[key]), append(expectedValues, expected.Config[key])
	}
	if fmt.Sprintf("%q", actual) != fmt.Sprintf("%q", expectedValues) {
		return fmt.Sprintf("\nactual   %q\nexpected %q", actual, expectedValues)
	}
	return ""
}

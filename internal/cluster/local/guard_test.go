package local

import (
	"crypto/tls"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	system "github.com/shirou/gopsutil/v4/process"

	"drey/internal/cluster"
	"drey/internal/flink"
	"drey/internal/flink/dist"
	"drey/test/jartest"
)

func TestOwnerGuardJarIsBuiltFromItsSource(t *testing.T) {
	if testing.Short() {
		t.Skip("needs a JDK")
	}
	oldest, err := dist.FindOrInstall(t.Context(), flink.Runtime{Version: "1.18.1"}, func(line string) { t.Log(line) })
	requireNoError(t, err)
	jartest.VerifyJar(t, ownerGuardFile, "", "--release", "11", "-cp", filepath.Join(oldest.Home, "lib", "*"))
}

// assertRejectsOtherUsers tries a running cluster's RPC port without its key, and its REST port as another user.
func assertRejectsOtherUsers(t *testing.T, instance cluster.Instance) {
	t.Helper()
	address, err := url.Parse(instance.URL)
	requireNoError(t, err)
	restPort, err := strconv.Atoi(address.Port())
	requireNoError(t, err)
	wasAskedForCertificate := false
	dialer := tls.Dialer{Config: &tls.Config{
		InsecureSkipVerify: true, //nolint:gosec // The certificate is the cluster's own.
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
			wasAskedForCertificate = true
			return &tls.Certificate{}, nil
		},
	}}
	if _, err := dialer.DialContext(t.Context(), "tcp", loopback+":"+strconv.Itoa(restPort+1)); err == nil || !wasAskedForCertificate {
		t.Errorf("the RPC port asked for a certificate: %t, and a client without one got %v", wasAskedForCertificate, err)
	}

	if _, err := exec.LookPath("curl"); err != nil || os.Getuid() != 0 {
		t.Log("not tried as another user, which needs curl and root")
		return
	}
	const nobody = 65534
	for _, request := range [][]string{{instance.URL + "/overview"}, {"-F", "jarfile=@/dev/null;filename=job.jar", instance.URL + "/jars/upload"}} {
		curl := exec.CommandContext(t.Context(), "curl", append([]string{"-qsi", "--noproxy", "*"}, request...)...)
		curl.Dir, curl.SysProcAttr = "/", &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
		if output, err := curl.CombinedOutput(); !strings.HasPrefix(string(output), "HTTP/1.1 403") {
			t.Errorf("another user's request %q got %q, %v", request, output, err)
		}
	}
}

func TestClusterInheritsOnlyTheEnvironmentThatItNeeds(t *testing.T) {
	for state, inheritsAWS := range map[string]bool{"/srv/state": false, "s3://bucket/state": true} {
		provider, request := newFakeJavaFixture(t, cluster.Application)
		provider.ProjectDirectory, request.Env = state, map[string]string{"DECLARED": "value"}
		expected := map[string]bool{
			"DREY_KEY": false, "CI_TOKEN": false, "PATHOLOGY": false, "AWS_SECRET_ACCESS_KEY": inheritsAWS,
			"JAVA_TOOL_OPTIONS": true, "HADOOP_USER_NAME": true, "KRB5CCNAME": true,
		}
		for name := range expected {
			t.Setenv(name, "value")
		}
		expected["DECLARED"] = true
		processes, err := listClusterProcesses(t.Context(), startCluster(t, provider, request).ID)
		requireNoError(t, err)
		environment, err := (&system.Process{Pid: int32(processes[0].pid)}).Environ()
		if err != nil {
			t.Skipf("cannot read a process's environment: %v", err)
		}
		for name, isExpected := range expected {
			if slices.Contains(environment, name+"=value") != isExpected {
				t.Errorf("with the state in %s, the cluster has %s: %t", state, name, !isExpected)
			}
		}
	}
}

package yarn

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"drey/internal/cluster"
	"drey/test/jartest"
)

func TestDecryptorJarIsBuiltFromItsSource(t *testing.T) {
	if testing.Short() {
		t.Skip("needs a JDK")
	}
	// Java 8 is the oldest that a supported cluster runs.
	jartest.VerifyJar(t, "decryptor.jar", "", "--release", "8")
}

func assertNotStored(t *testing.T, dir, text string) {
	t.Helper()
	requireNoError(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := os.ReadFile(path)
		if strings.Contains(string(content), text) {
			t.Errorf("%s contains %q", path, text)
		}
		return err
	}))
}

func TestOnlyALaunchWithVariablesIsEncryptedAndItsKeyIsOnlyInTheEnvironment(t *testing.T) {
	const password = "value-of-the-password"
	for _, mode := range []cluster.Mode{cluster.Application, cluster.Session} {
		f := newFakeYARN(t)
		request := newRequest(mode, f.runtime)
		startInstance(t, f.newProvider(), request)
		if command := f.submitted[0].Container.Commands.Command; strings.Contains(command, decryptorKey) {
			t.Errorf("%s without variables has the command %s", mode, command)
		}

		request.Config["example.password"], request.Env = password, map[string]string{"PASSWORD": password}
		request.VariableValues = []string{password}
		startInstance(t, f.newProvider(), request)
		container := f.submitted[1].Container
		index := slices.IndexFunc(container.Env.Entry, func(variable entry[string]) bool { return variable.Key == stagingKeyVariable })
		if index < 0 {
			t.Fatalf("%s has no %s", mode, stagingKeyVariable)
		}
		key := container.Env.Entry[index].Value
		if strings.Contains(container.Commands.Command, key) {
			t.Errorf("%s has the key on its command line", mode)
		}
		assertNotStored(t, f.projectDir, password)
		assertNotStored(t, f.projectDir, key)
	}
}

func TestHighAvailabilityDataNamedByAVariableIsDeletedOnlyWithTheProjectKey(t *testing.T) {
	f, dir := newFakeYARN(t), t.TempDir()
	request := newCustomHARequest(f, cluster.Application, dir)
	var plaintext string
	request.VariableValues = []string{dir + "/"}
	request.Encrypt = func(_ context.Context, text string) ([]byte, error) {
		plaintext = text
		return []byte("ciphertext"), nil
	}
	provider := f.newProvider()
	instance := startInstance(t, provider, request)
	assertNotStored(t, f.projectDir, dir)
	dataDir := filepath.Join(dir, instance.ID)
	requireNoError(t, os.Mkdir(dataDir, 0o700))

	requireNoError(t, provider.Terminate(t.Context(), instance))
	assertNoStaging(t, provider)
	_, err := os.Stat(dataDir)
	requireNoError(t, err)

	provider = f.newProvider()
	provider.Decrypt = func([]byte) (string, error) { return plaintext, nil }
	requireNoError(t, provider.CleanUp(t.Context()))
	if _, err := os.Stat(dataDir); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("stat of %s after CleanUp with the key: %v, expected fs.ErrNotExist", dataDir, err)
	}
}

func TestHAStorageInTheStateDirectoryIsReportedIfTheJobHasVariables(t *testing.T) {
	f := newFakeYARN(t)
	stateDir := filepath.Dir(f.projectDir)
	for _, testCase := range []struct {
		storageDir string
		values     []string
		isReported bool
	}{
		{stateDir, []string{"password"}, true},
		{stateDir + "/ha", []string{"password"}, true},
		{stateDir + "/ha", nil, false},
		{filepath.Dir(stateDir), []string{"password"}, false},
	} {
		provider, request := f.newProvider(), newCustomHARequest(f, cluster.Application, testCase.storageDir)
		request.VariableValues = testCase.values
		hasWarning := false
		provider.reportProgress = func(line string) { hasWarning = hasWarning || strings.Contains(line, "unencrypted") }
		_, err := provider.Reserve(t.Context(), request)
		requireNoError(t, err)
		hasFailure := slices.ContainsFunc(provider.Check(t.Context(), request), func(finding cluster.Finding) bool { return !finding.OK })
		if hasWarning != testCase.isReported || hasFailure != testCase.isReported {
			t.Errorf("%+v: Reserve warns: %t, Check fails: %t", testCase, hasWarning, hasFailure)
		}
	}
}

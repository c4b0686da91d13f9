package yarn

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	_ "embed"
	"encoding/base64"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// A launch with variables or a keytab encrypts its staged files with a random key, which is only in launch contexts. YARN
// stores the master's for later attempts, and Flink builds the TaskManagers' from the decrypted configuration.
const (
	// stagingKeyVariable has "secret" in its name so that Flink redacts the setting that exports it.
	stagingKeyVariable = "DREY_STAGING_SECRET"
	encryptedSuffix    = ".encrypted"
	decryptorKey       = "drey-decryptor.jar"
)

// decryptorJar is built from java/ by `go test ./internal/cluster/yarn -run Jar -update`.
//
//go:embed decryptor.jar
var decryptorJar []byte

// stagingKey is an AES-128 key, since early releases of Java 8 accept no longer one.
type stagingKey [16]byte

func generateStagingKey() *stagingKey {
	var key stagingKey
	_, _ = rand.Read(key[:]) // It never fails.
	return &key
}

func (k *stagingKey) encodeBase64() string { return base64.StdEncoding.EncodeToString(k[:]) }

// encryptFiles returns files in the format, and under the names, that Decryptor.java reads.
func (k *stagingKey) encryptFiles(files map[string][]byte) (map[string][]byte, error) {
	block, err := aes.NewCipher(k[:])
	if err != nil {
		return nil, err
	}
	gcm, err := cipher.NewGCMWithRandomNonce(block)
	if err != nil {
		return nil, err
	}
	encrypted := map[string][]byte{}
	for name, content := range files {
		encrypted[name+encryptedSuffix] = gcm.Seal(nil, nil, content, nil)
	}
	return encrypted, nil
}

// enableEncryption makes every container of l decrypt its staged files first. javaHome overrides the node's JAVA_HOME,
// unless it is empty.
func (l *launchPlan) enableEncryption(javaHome string) error {
	files, err := l.collectSecretFiles()
	if err != nil {
		return err
	}
	home := `"$JAVA_HOME"`
	if javaHome != "" {
		home = quoteShellWord(javaHome)
	}
	l.stagingKey = generateStagingKey()
	l.decryptCommand = escapeCommand(fmt.Sprintf(
		"(umask 077 && exec %s/bin/java -Xmx64m -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -cp %s drey.Decryptor %s) && unset %s && ",
		home, decryptorKey, strings.Join(slices.Sorted(maps.Keys(files)), " "), stagingKeyVariable))
	l.setup.Config[templateKey] = l.decryptCommand + l.setup.Config[templateKey]
	l.setup.Config["containerized.taskmanager.env."+stagingKeyVariable] = l.stagingKey.encodeBase64()
	l.sharedFiles = append(l.sharedFiles, newSharedBytes(decryptorKey, decryptorJar))
	return nil
}

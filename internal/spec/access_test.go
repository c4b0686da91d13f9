package spec_test

import (
	"path/filepath"
	"strings"
	"testing"

	"drey/internal/access"
	"drey/internal/spec"
)

func TestAccessReadsOnlyItsOwnClustersVariables(t *testing.T) {
	file := loadFile(t, fileContents{"drey.yaml": fileHeader + `clusters:
  a: {type: remote, url: "https://a/flink", tls: {ca: ca.pem}, auth: {token: "${A}"}}
  b: {type: remote, url: "https://b", auth: {user: me, password: "${B}"}}
`})
	settings, err := file.Access("a", newEnv("A=t0ken\r\n"))
	requireNoError(t, err)
	assertEqual(t, settings.ClusterURL.Host, "a")
	settings.ClusterURL = nil
	assertEqual(t, settings, access.Settings{TLS: access.TLS{CA: filepath.Join(file.Dir, "ca.pem")}, Token: "t0ken"})
	if _, err := file.Access("b", newEnv()); err == nil || !strings.Contains(err.Error(), "drey.yaml:5: password: ${B} is not set") {
		t.Errorf("actual %v", err)
	}
}

func TestInvalidAccessKeysAreRejected(t *testing.T) {
	for expected, keys := range map[string]string{
		"a key and no cert":    `type: local, tls: {key: k}`,
		"no effect":            `type: remote, url: "http://a", tls: {ca: c}`,
		"of type remote":       `type: yarn, auth: {token: t}`,
		"remove the token, or": `type: remote, url: "https://a", auth: {user: u, password: p, token: t}`,
		"add the other":        `type: remote, url: "https://a", auth: {user: u}`,
		"of type yarn":         `type: local, kerberos: {principal: p, keytab: k}`,
		"ticket from kinit":    `type: yarn, kerberos: {principal: p}`,
		`did you mean "cert`:   `type: local, tls: {crt: c}`,
	} {
		_, err := spec.Load(filepath.Join(writeProject(t, fileContents{"drey.yaml": fileHeader + "clusters: {a: {" + keys + "}}"}), "drey.yaml"), newEnv())
		if err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("%s: actual %v, expected %q", keys, err, expected)
		}
	}
}

func TestAProjectHasOnePrincipal(t *testing.T) {
	file := loadFile(t, fileContents{"drey.yaml": fileHeader + `clusters:
  a: {type: yarn, kerberos: {principal: flink, keytab: keys}}
  b: {type: yarn, kerberos: {principal: "${WHO}", keytab: ./keys}}
`})
	settings, err := file.Kerberos(newEnv("WHO=flink"))
	requireNoError(t, err)
	assertEqual(t, settings.Keytab, filepath.Join(file.Dir, "keys"))
	if _, err := file.Kerberos(newEnv("WHO=other")); err == nil || !strings.Contains(err.Error(), "drey.yaml:5: the clusters of a project share") {
		t.Errorf("actual %v", err)
	}
}

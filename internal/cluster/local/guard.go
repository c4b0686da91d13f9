package local

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	_ "embed"
	"maps"
	"path"
	"strings"
	"time"

	"software.sslmate.com/src/go-pkcs12"

	"drey/internal/flink"
)

// Any user of the machine can reach a loopback port, and both REST and RPC run the code that they are sent.

const (
	ownerGuardFile = "owner-guard.jar"
	// ownerGuardServices is a class path entry that registers the guard with Flink's REST server.
	ownerGuardServices = "owner-guard"
	keystoreFile       = "internal.p12"
	// keystorePassword protects nothing: the file's mode does.
	keystorePassword = "drey"
	internalTLSKey   = "security.ssl.internal.enabled"
)

// ownerGuardJar is built from java/ by `go test ./internal/cluster/local -run Jar -update`.
//
//go:embed owner-guard.jar
var ownerGuardJar []byte

func isTrue(config flink.Config, key string) bool {
	return strings.EqualFold(strings.TrimSpace(config[key]), "true")
}

// guardREST limits the REST port to the cluster's own user, unless mutual TLS decides who may use it.
func (l *launchPlan) guardREST(config flink.Config) {
	if strings.HasPrefix(l.marker.url, "https:") && isTrue(config, "security.ssl.rest.authentication-enabled") {
		return
	}
	l.files[ownerGuardFile] = ownerGuardJar
	service := path.Join(ownerGuardServices, "META-INF/services/org.apache.flink.runtime.io.network.netty.InboundChannelHandlerFactory")
	l.files[service] = []byte("drey.OwnerGuard\n")
	l.jobManagerClasspath = []string{path.Join(confDir, ownerGuardFile), path.Join(confDir, ownerGuardServices)}
}

// guardRPC turns on mutual TLS between the cluster's processes, unless config has its own.
func (l *launchPlan) guardRPC(config flink.Config) {
	if isTrue(config, internalTLSKey) || config[internalTLSKey] == "" && isTrue(config, "security.ssl.enabled") {
		return
	}
	l.needsKeystore = true
	keystore := l.directory.joinPath(confDir, keystoreFile)
	maps.Copy(config, flink.Config{
		internalTLSKey:                   "true",
		"security.ssl.internal.keystore": keystore, "security.ssl.internal.keystore-password": keystorePassword,
		"security.ssl.internal.truststore": keystore, "security.ssl.internal.truststore-password": keystorePassword,
		"security.ssl.internal.key-password": keystorePassword,
		// A blob is fetched by a random key and executes nothing, and TLS would slow the jar's transfer during an upgrade.
		"blob.service.ssl.enabled": "false",
	})
	if config["security.ssl.algorithms"] == "" {
		// The default of older Flink versions is a suite that Java has disabled since.
		config["security.ssl.algorithms"] = "TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256,TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384," +
			"TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256"
	}
}

// generateKeystore returns a key and its self-signed certificate, for one instance.
func generateKeystore() ([]byte, error) {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{Subject: pkix.Name{CommonName: "drey"}, NotBefore: time.Unix(0, 0), NotAfter: time.Now().AddDate(100, 0, 0)}
	encoded, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	certificate, err := x509.ParseCertificate(encoded)
	if err != nil {
		return nil, err
	}
	return pkcs12.Modern2023.WithIterations(1).Encode(key, certificate, nil, keystorePassword)
}

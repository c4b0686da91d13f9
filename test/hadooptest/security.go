package hadooptest

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	_ "embed"
	"errors"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"software.sslmate.com/src/go-pkcs12"

	"drey/internal/kerberos"
	"drey/test/fixture"
	"drey/test/kdctest"
)

const (
	// daemonUser is the superuser of a cluster with Kerberos.
	daemonUser = "hadoop"
	day        = 24 * time.Hour
)

// Keytab returns the path of a user's keytab, in a cluster with Kerberos.
func (c *Cluster) Keytab(user string) string { return filepath.Join(c.dir, user+".keytab") }

// TicketCache returns the path of a user's ticket cache, which is valid for a day.
func (c *Cluster) TicketCache(user string) string { return filepath.Join(c.dir, user+".cache") }

// KerberosOption returns the JVM option that selects the cluster's krb5.conf.
func (c *Cluster) KerberosOption() string { return "-Djava.security.krb5.conf=" + c.KDC.Config }

func (c *Cluster) useKerberos(ctx context.Context, site settings) (err error) {
	hostNames, instance := []string{"localhost"}, "localhost"
	if c.network == nil {
		c.KDC, err = kdctest.Start(ctx, 0)
	} else {
		hostNames, instance, err = c.listQualifiedHostNames(), "_HOST", c.startNetworkKDC(ctx)
	}
	if err != nil {
		return err
	}
	keytab := c.Keytab(daemonUser)
	daemonPrincipal, httpPrincipal := daemonUser+"/"+instance+"@"+kdctest.Realm, "HTTP/"+instance+"@"+kdctest.Realm
	for _, name := range hostNames[1:] {
		err = errors.Join(err, c.KDC.AddPrincipal(ctx, daemonUser+"/"+name, day, keytab))
	}
	for _, name := range hostNames {
		err = errors.Join(err, c.KDC.AddPrincipal(ctx, "HTTP/"+name, day, keytab))
	}
	for user, principal := range map[string]string{daemonUser: daemonUser + "/" + hostNames[0], Owner: Owner, Teammate: Teammate, NonMember: NonMember} {
		err = errors.Join(err, c.KDC.AddPrincipal(ctx, principal, day, c.Keytab(user)), c.KDC.RunKinit(ctx, principal, c.Keytab(user), c.TicketCache(user), day))
	}
	c.superuser = daemonUser
	c.login = kerberos.New(kerberos.Settings{}, c.LookupAs(daemonUser))
	maps.Copy(site, settings{
		"hadoop.security.authentication":                "kerberos",
		"hadoop.kerberos.min.seconds.before.relogin":    "1",
		"hadoop.http.filter.initializers":               "org.apache.hadoop.security.AuthenticationFilterInitializer",
		"hadoop.http.authentication.type":               "kerberos",
		"hadoop.http.authentication.kerberos.principal": httpPrincipal,
		"hadoop.http.authentication.kerberos.keytab":    keytab,

		"dfs.namenode.kerberos.principal":           daemonPrincipal,
		"dfs.namenode.keytab.file":                  keytab,
		"dfs.datanode.kerberos.principal":           daemonPrincipal,
		"dfs.datanode.keytab.file":                  keytab,
		"dfs.web.authentication.kerberos.principal": httpPrincipal,
		"dfs.block.access.token.enable":             "true",
		"dfs.data.transfer.protection":              "authentication",
		// Without TLS, a DataNode would require privileged ports.
		"ignore.secure.ports.for.testing": "true",

		"yarn.resourcemanager.principal": daemonUser + "/_HOST@" + kdctest.Realm,
		"yarn.resourcemanager.keytab":    keytab,
		"yarn.nodemanager.principal":     daemonPrincipal,
		"yarn.nodemanager.keytab":        keytab,
		"yarn.nodemanager.admin-env":     "JAVA_TOOL_OPTIONS=" + c.KerberosOption(),
		"yarn.acl.enable":                "true",
		"yarn.admin.acl":                 daemonUser,
	})
	return errors.Join(err, c.replaceNativeIO(ctx))
}

//go:embed SecureIOUtils.java
var secureIOUtils []byte

// replaceNativeIO lets a secured NodeManager read logs without libhadoop, which Maven does not have.
func (c *Cluster) replaceNativeIO(ctx context.Context) error {
	source := filepath.Join(c.dir, "SecureIOUtils.java")
	if err := os.WriteFile(source, secureIOUtils, 0o644); err != nil {
		return err
	}
	return fixture.Run(exec.CommandContext(ctx, filepath.Join(c.javaHome, "bin", "javac"), "-J-XX:TieredStopAtLevel=1", "-d", c.ConfDir, source))
}

// Certificates are a private CA and the certificates that it issued to the daemons and to one client.
type Certificates struct {
	Authority      *x509.Certificate
	Server, Client tls.Certificate
}

func (c *Cluster) useTLS(certificates Certificates, site settings) error {
	const password = "hadooptest"
	keys, keysErr := pkcs12.Modern.Encode(certificates.Server.PrivateKey, certificates.Server.Leaf, nil, password)
	trust, trustErr := pkcs12.Modern.EncodeTrustStore([]*x509.Certificate{certificates.Authority}, password)
	err := errors.Join(keysErr, trustErr)
	for name, content := range map[string][]byte{"keystore": keys, "truststore": trust} {
		path := filepath.Join(c.dir, name)
		err = errors.Join(err, os.WriteFile(path, content, 0o600))
		for _, prefix := range []string{"ssl.server." + name, "ssl.client." + name} {
			maps.Copy(site, settings{prefix + ".location": path, prefix + ".password": password, prefix + ".type": "pkcs12"})
		}
	}
	maps.Copy(site, settings{"dfs.http.policy": "HTTPS_ONLY", "yarn.http.policy": "HTTPS_ONLY", "dfs.client.https.need-auth": "true"})
	config := &tls.Config{RootCAs: x509.NewCertPool(), Certificates: []tls.Certificate{certificates.Client}}
	config.RootCAs.AddCert(certificates.Authority)
	c.client.Transport = &http.Transport{TLSClientConfig: config}
	return err
}

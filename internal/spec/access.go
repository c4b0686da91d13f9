package spec

import (
	"cmp"
	"net/url"
	"strings"

	"drey/internal/access"
	"drey/internal/cluster"
	"drey/internal/kerberos"
	"drey/internal/release"
)

// accessKeys configure how drey connects to a cluster. They are not part of a release.
type accessKeys struct {
	TLS      tlsKeys      `key:"tls" doc:"TLS settings for the cluster's https addresses: the trusted authorities and a client certificate."`
	Auth     authKeys     `key:"auth" doc:"Credentials for a proxy in front of a remote session."`
	Kerberos kerberosKeys `key:"kerberos" doc:"The Kerberos identity of drey and its jobs on a secured Hadoop cluster. Default: the user's ticket cache."`
}

type kerberosKeys struct {
	Principal scalar `key:"principal" doc:"The Kerberos principal, such as flink@EXAMPLE.COM."`
	Keytab    scalar `key:"keytab" doc:"The principal's keytab file. It is shipped with each application."`
}

type tlsKeys struct {
	CA         scalar `key:"ca" doc:"A PEM file with the certificate authorities to trust. Default: the system's."`
	Cert       scalar `key:"cert" doc:"A PEM file with a client certificate."`
	Key        scalar `key:"key" doc:"A PEM file with the client certificate's private key. Default: the cert file."`
	ServerName scalar `key:"server-name" doc:"The name to verify in Flink's certificate, if it differs from the host name."`
}

type authKeys struct {
	User     scalar `key:"user" doc:"The user for basic authentication."`
	Password scalar `key:"password" doc:"The user's password, usually a variable."`
	Token    scalar `key:"token" doc:"A bearer token, usually a variable."`
}

func (k accessKeys) validateAccess(spec cluster.Spec) error {
	tls, auth := k.TLS, k.Auth
	anyTLS, basic := cmp.Or(tls.CA, tls.Cert, tls.Key, tls.ServerName), cmp.Or(auth.User, auth.Password)
	anyKerberos := cmp.Or(k.Kerberos.Principal, k.Kerberos.Keytab)
	switch anyAuth := cmp.Or(basic, auth.Token); {
	case anyKerberos.isSet() && spec.Type != cluster.YARN:
		return anyKerberos.errorf("kerberos is for a cluster of type yarn; remove it")
	case k.Kerberos.Principal.isSet() != k.Kerberos.Keytab.isSet():
		return anyKerberos.errorf("kerberos needs both a principal and a keytab; add the other, or remove it to use the ticket from kinit")
	case tls.Key.isSet() && !tls.Cert.isSet():
		return tls.Key.errorf("tls has a key and no cert; add the key's certificate as cert")
	case anyTLS.isSet() && strings.HasPrefix(strings.ToLower(spec.URL), "http:"):
		return anyTLS.errorf("tls has no effect on an http:// url; write https://, or remove tls")
	case anyAuth.isSet() && spec.Type != cluster.Remote:
		return anyAuth.errorf("auth is for a cluster of type remote; remove it")
	case basic.isSet() && auth.Token.isSet():
		return auth.Token.errorf("auth takes a token, or a user and a password; remove the token, or the user and the password")
	case auth.User.isSet() != auth.Password.isSet():
		return basic.errorf("auth needs both a user and a password; add the other")
	}
	return nil
}

// Access returns the TLS settings and credentials of a cluster. Load does not read their variables. Any error is an *Error.
func (f *File) Access(clusterName string, env release.Env) (access.Settings, error) {
	keys, s := f.clusterKeys[clusterName], scope{dir: f.Dir, env: env}
	// A variable that was read from a file often ends with a line break.
	getPath := func(source scalar) string { return strings.TrimRight(s.resolvePath(source), "\r\n") }
	getValue := func(source scalar) string { return strings.TrimRight(s.expandVariables(source), "\r\n") }
	settings := access.Settings{
		TLS:  access.TLS{CA: getPath(keys.TLS.CA), Cert: getPath(keys.TLS.Cert), Key: getPath(keys.TLS.Key), ServerName: getValue(keys.TLS.ServerName)},
		User: getValue(keys.Auth.User), Password: getValue(keys.Auth.Password), Token: getValue(keys.Auth.Token),
	}
	if address := f.Clusters[clusterName].URL; address != "" {
		settings.ClusterURL, _ = url.Parse(address) // Load has validated it.
	}
	return settings, f.wrapError(s.err)
}

// Kerberos returns the project's principal and keytab. All clusters must use the same, because they share the state
// directory. Load does not read their variables. Any error is an *Error.
func (f *File) Kerberos(env release.Env) (selected kerberos.Settings, err error) {
	s := scope{dir: f.Dir, env: env}
	for _, name := range f.clusterNames {
		keys := f.clusterKeys[name].Kerberos
		settings := kerberos.Settings{Principal: strings.TrimSpace(s.expandVariables(keys.Principal)), Keytab: s.resolvePath(keys.Keytab)}
		if selected = cmp.Or(selected, settings); keys.Principal.isSet() && selected != settings {
			s.failf(keys.Principal, "the clusters of a project share one principal and keytab, but cluster %s differs from an earlier one "+
				"with the principal %s; use the same values, or a second job file", name, selected.Principal)
		}
	}
	return selected, f.wrapError(s.err)
}

// HadoopTLS returns the TLS settings of every YARN cluster, which also apply to Hadoop's servers.
func (f *File) HadoopTLS(env release.Env) ([]access.TLS, error) {
	var all []access.TLS
	for _, name := range f.clusterNames {
		if f.Clusters[name].Type != cluster.YARN {
			continue
		}
		settings, err := f.Access(name, env)
		if err != nil {
			return nil, err
		}
		all = append(all, settings.TLS)
	}
	return all, nil
}

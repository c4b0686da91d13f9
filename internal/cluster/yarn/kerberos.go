package yarn

import (
	"context"
	"fmt"
	"maps"
	"strings"

	"drey/internal/cluster"
	"drey/internal/flink"
	"drey/internal/hadoop"
)

const (
	keytabKey = "krb5.keytab"

	loginKeytabKey    = "security.kerberos.login.keytab"
	loginPrincipalKey = "security.kerberos.login.principal"

	noKeytabWarning = "with no keytab the job loses HDFS when its delegation token expires, usually after 7 days: " +
		"give the cluster kerberos: {principal, keytab}"
)

// kerberosIdentity is the login of a cluster's processes. With the zero value they have only their delegation tokens.
type kerberosIdentity struct {
	principal, keytabPath string
	// keytab is nil if the file is on the nodes already.
	keytab []byte
}

// resolveIdentity also removes Flink's own login settings from config if drey ships a keytab.
func (p *Provider) resolveIdentity(config flink.Config) (kerberosIdentity, error) {
	isOnNodes := strings.EqualFold(config["yarn.security.kerberos.ship-local-keytab"], "false")
	switch {
	case p.conf.Login().Keytab != "":
		principal, keytab, err := p.conf.Login().ExtractKeytab()
		maps.DeleteFunc(config, func(key, _ string) bool { return key == loginKeytabKey || key == loginPrincipalKey })
		return kerberosIdentity{principal, keytabKey, keytab}, err
	case config[loginKeytabKey] != "" && !isOnNodes:
		return kerberosIdentity{}, fmt.Errorf("only Flink's own client ships %s: give the cluster kerberos: {principal, keytab}, "+
			"or set yarn.security.kerberos.ship-local-keytab to false if every node has that file", loginKeytabKey)
	}
	return kerberosIdentity{principal: config[loginPrincipalKey], keytabPath: config[loginKeytabKey]}, nil
}

// buildEnvironment returns the login variables of the JobManager, which passes them on to the TaskManagers.
func (i kerberosIdentity) buildEnvironment() map[string]string {
	if i.keytabPath == "" {
		return nil
	}
	return map[string]string{"_KEYTAB_PRINCIPAL": escapeValue(i.principal), "_LOCAL_KEYTAB_PATH": escapeValue(i.keytabPath)}
}

// fetchTokens is needed even with a keytab, since a node uses the tokens to fetch the keytab and to store the logs.
func (p *Provider) fetchTokens(ctx context.Context, l launchPlan) ([]hadoop.Token, error) {
	if !p.conf.UsesKerberos() {
		return nil, nil
	}
	paths := []string{p.getFilesDirectory(), p.conf.DefaultFS(), p.getAggregatedLogRoot(), l.setup.Config["high-availability.storageDir"]}
	for _, key := range []string{"security.kerberos.access.hadoopFileSystems", "yarn.security.kerberos.additionalFileSystems"} {
		paths = append(paths, strings.FieldsFunc(l.setup.Config[key], func(r rune) bool { return strings.ContainsRune(`;,[] "'`, r) })...)
	}
	return p.conf.FetchTokens(ctx, paths...)
}

func (p *Provider) checkLogin() cluster.Finding {
	login := p.conf.Login()
	principal, err := login.LoadPrincipal()
	if err == nil {
		err = login.Check()
	}
	if login.Keytab == "" {
		return cluster.NewFinding("Kerberos", principal+", from the ticket cache; "+noKeytabWarning, err)
	}
	return cluster.NewFinding("Kerberos", principal+", from "+login.Keytab, err)
}

package kerberos

import (
	"cmp"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/go-krb5/krb5/client"
	"github.com/go-krb5/krb5/credentials"
	"github.com/go-krb5/krb5/types"

	"drey/internal/access"
)

const kinitAdvice = "run kinit, or give the cluster kerberos: {principal, keytab}"

// findCachePath returns the path of the user's ticket cache.
func findCachePath(env LookupEnv, p *profile) (string, error) {
	uid, account := strconv.Itoa(os.Getuid()), user.User{}
	if current, err := user.Current(); err == nil {
		account = *current
	}
	name := strings.NewReplacer("%{uid}", uid, "%{euid}", uid, "%{USERID}", uid, "%{username}", account.Username,
		"%{TEMP}", cmp.Or(env.GetValue("TMPDIR"), "/tmp"),
	).Replace(cmp.Or(env.GetValue("KRB5CCNAME"), p.getLibDefault("default_ccache_name"), "/tmp/krb5cc_"+uid))
	switch kind, rest, hasType := strings.Cut(name, ":"); {
	case !hasType || filepath.IsAbs(name):
		return name, nil
	case kind == "FILE":
		return rest, nil
	case kind == "DIR" && strings.HasPrefix(rest, ":"):
		return rest[1:], nil
	case kind == "DIR":
		primary, _ := readFile(filepath.Join(rest, "primary")) // Without it, the default is tkt.
		return filepath.Join(rest, cmp.Or(strings.TrimSpace(string(primary)), "tkt")), nil
	default:
		return "", access.Deniedf("the Kerberos ticket cache %s is of type %s, and drey reads only files; "+
			"export KRB5CCNAME=FILE:/tmp/krb5cc_%s and %s", name, kind, uid, kinitAdvice)
	}
}

// ticketCache is a user's tickets.
type ticketCache struct{ *credentials.CCache }

func (c ticketCache) getPrincipal() string {
	return c.GetClientPrincipalName().PrincipalNameString() + "@" + c.GetClientRealm()
}

func loadCache(env LookupEnv, p *profile) (ticketCache, error) {
	path, err := findCachePath(env, p)
	if err != nil {
		return ticketCache{}, err
	}
	content, err := readFile(path)
	if err != nil {
		return ticketCache{}, access.Deniedf("there is no Kerberos ticket (%v); %s", err, kinitAdvice)
	}
	cache := ticketCache{&credentials.CCache{Path: path}}
	if !tryUnmarshal(cache.Unmarshal, content) {
		return ticketCache{}, access.Deniedf("%s is not a Kerberos ticket cache, or is truncated; %s", path, kinitAdvice)
	}
	return cache, nil
}

func (c ticketCache) logIn(p *profile) (*client.Client, error) {
	grantingTicket, ok := c.GetEntry(types.PrincipalName{NameString: []string{"krbtgt", c.GetClientRealm()}})
	if ok && time.Now().After(grantingTicket.EndTime) {
		return nil, access.Deniedf("the Kerberos ticket of %s in %s expired at %s; %s",
			c.getPrincipal(), c.Path, grantingTicket.EndTime.Format(time.RFC3339), kinitAdvice)
	}
	session, err := client.NewFromCCache(c.CCache, p.buildConfig(), client.DisablePAFXFAST(true))
	if err != nil {
		return nil, access.Deniedf("%s holds no usable Kerberos ticket (%v); %s", c.Path, err, kinitAdvice)
	}
	return session, nil
}

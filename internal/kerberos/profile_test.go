package kerberos

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-krb5/krb5/config"
	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"drey/internal/access"
)

func newLookupEnv(variables map[string]string) LookupEnv {
	return func(name string) (string, bool) { value, ok := variables[name]; return value, ok }
}

func writeFile(t *testing.T, path, content string) string {
	t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), 0o600)); err != nil {
		t.Fatal(err)
	}
	return path
}

const distributionProfile = `# As Red Hat's begins.
includedir %s

[libdefaults]
    dns_canonicalize_hostname = fallback
    default_realm = LATER.EXAMPLE
    default_ccache_name = KEYRING:persistent:%%{uid}
    dns_lookup_kdc = no
[realms]
  OFFICE.EXAMPLE = {
    auth_to_local_names = {
      kdc = nobody
    }
    kdc = one.example ; the first
    kdc = tcp/two.example:750
  }
  HADOOP.EXAMPLE =
  {
    kdc = [::1]
  }
[domain_realm]
  .Nodes.example = HADOOP.EXAMPLE
`

func TestProfileSupportsIncludesAndDistributionDefaults(t *testing.T) {
	for _, resave := range []func(string) string{strings.Clone, func(s string) string { return "\ufeff" + strings.ReplaceAll(s, "\n", "\r\n") }} {
		dir := filepath.Join(t.TempDir(), "my café")
		writeFile(t, filepath.Join(dir, "d", "office.conf"), resave("[libdefaults]\ndefault_realm = OFFICE.EXAMPLE\n"))
		writeFile(t, filepath.Join(dir, "d", "a.rpmsave"), "[libdefaults]\ndefault_realm = STALE.EXAMPLE\n")
		path := writeFile(t, filepath.Join(dir, "krb5.conf"), resave(fmt.Sprintf(distributionProfile, filepath.Join(dir, "d"))))
		p, err := loadProfile(newLookupEnv(map[string]string{"KRB5_CONFIG": dir + "/absent:" + path}))
		if err != nil {
			t.Fatal(err)
		}
		c, kdcs := p.buildConfig(), map[string][]string{}
		for _, realm := range c.Realms {
			kdcs[realm.Realm] = realm.KDC
		}
		actual := []any{c.LibDefaults.DefaultRealm, c.LibDefaults.DNSLookupKDC, c.DomainRealm, kdcs}
		expected := []any{"OFFICE.EXAMPLE", false, config.DomainRealm{".nodes.example": "HADOOP.EXAMPLE"},
			map[string][]string{"OFFICE.EXAMPLE": {"one.example:88", "two.example:750"}, "HADOOP.EXAMPLE": {"[::1]:88"}}}
		if difference := cmp.Diff(expected, actual); difference != "" {
			t.Error(difference)
		}
		if _, err := findCachePath(newLookupEnv(nil), p); !errors.Is(err, access.ErrDenied) || !strings.Contains(err.Error(), "KRB5CCNAME=FILE:") {
			t.Errorf("a keyring gives %v", err)
		}
	}
}

func TestAProfileThatCannotBeReadIsNamed(t *testing.T) {
	dir := t.TempDir()
	for path, expected := range map[string]string{
		dir + "/absent": "set KRB5_CONFIG",
		writeFile(t, dir+"/loop", "include "+dir+"/loop"):             "include itself",
		writeFile(t, dir+"/gap", "include "+dir+"/absent"):            "absent",
		writeFile(t, dir+"/big", strings.Repeat("#", maxFileBytes+1)): "larger than 8 MB",
	} {
		_, err := loadProfile(newLookupEnv(map[string]string{"KRB5_CONFIG": path}))
		if !errors.Is(err, access.ErrDenied) || errors.Is(err, os.ErrNotExist) || !strings.Contains(err.Error(), expected) {
			t.Errorf("%s: got %v, expected %q", path, err, expected)
		}
	}
}

func TestNoProfileCrashesTheReader(t *testing.T) {
	pieces := rapid.SampledFrom([]string{"[realms]", "[domain_realm]", "[", "A = {", "A =", "{", "}", "kdc = ", "kdc = h", "=", "\n", "\n", " "})
	rapid.Check(t, func(t *rapid.T) {
		p := &profile{}
		if err := p.parseText(strings.Join(rapid.SliceOf(pieces).Draw(t, "pieces"), "")); err != nil {
			t.Fatal(err)
		}
		for _, realm := range p.buildConfig().Realms {
			if len(realm.KDC) == 0 {
				t.Fatalf("%q has no KDC", realm.Realm)
			}
		}
	})
}

func TestTheTicketCacheIsFoundByEachKindOfName(t *testing.T) {
	dir := t.TempDir()
	writeFile(t, dir+"/primary", "tktB\n")
	for name, expected := range map[string]string{
		"": fmt.Sprint("/tmp/krb5cc_", os.Getuid()), "/a:b": "/a:b", "FILE:/c%{uid}": fmt.Sprint("/c", os.Getuid()),
		"DIR:" + dir: dir + "/tktB", "DIR::/d/tktA": "/d/tktA",
	} {
		if actual, err := findCachePath(newLookupEnv(map[string]string{"KRB5CCNAME": name}), &profile{}); actual != expected || err != nil {
			t.Errorf("%q: got %q, %v, expected %q", name, actual, err, expected)
		}
	}
}

func TestDomainRealmMatchesADomainWithOrWithoutItsDot(t *testing.T) {
	p := &profile{}
	if err := p.parseText("[domain_realm]\nexample = OUTER\nb.example = HOST\n.b.example = DOMAIN\nc.example = INNER\n"); err != nil {
		t.Fatal(err)
	}
	for host, expected := range map[string]string{
		"a.example": "OUTER", "b.example": "HOST", "node.b.example": "DOMAIN", "node.rack.c.example": "INNER", "notexample": "",
	} {
		if actual := p.buildConfig().ResolveRealm(host); actual != expected {
			t.Errorf("the realm of %s is %q, expected %q", host, actual, expected)
		}
	}
}

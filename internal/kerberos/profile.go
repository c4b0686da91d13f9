package kerberos

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/go-krb5/krb5/config"
	"github.com/go-krb5/krb5/iana/etypeID"
	"github.com/go-krb5/krb5/types"

	"drey/internal/access"
	"drey/internal/lazyregexp"
)

const (
	maxFileBytes = 8 << 20
	maxProfiles  = 100
)

// profile holds the relations of krb5.conf. The library's own reader follows no include, and fails on lines that
// current Linux distributions ship.
type profile struct {
	files     []string
	relations []relation
}

// relation is a line such as "kdc = host", with the path ["realms", "EXAMPLE.COM", "kdc"].
type relation struct {
	path  []string
	value string
}

func loadProfile(env LookupEnv) (*profile, error) {
	p := &profile{}
	names := cmp.Or(env.GetValue("KRB5_CONFIG"), "/etc/krb5.conf")
	for _, name := range filepath.SplitList(names) {
		if _, err := os.Stat(name); errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err := p.readPath(name); err != nil {
			return nil, access.Deniedf("read Kerberos's configuration: %v", err)
		}
	}
	if p.files == nil {
		return nil, access.Deniedf("Kerberos's configuration %s does not exist; set KRB5_CONFIG to a copy of the cluster's krb5.conf", names)
	}
	return p, nil
}

var (
	includeDirective = lazyregexp.New(`^include(?:dir)?\s+([^=\s].*)$`)
	includedFileName = lazyregexp.New(`^([\w-]+|[^.].*\.conf)$`)
)

func (p *profile) readPath(name string) error {
	if entries, err := os.ReadDir(name); err == nil {
		for _, entry := range entries {
			if !entry.IsDir() && includedFileName().MatchString(entry.Name()) {
				err = cmp.Or(err, p.readPath(filepath.Join(name, entry.Name())))
			}
		}
		return err
	}
	if p.files = append(p.files, name); len(p.files) > maxProfiles {
		return fmt.Errorf("%s: more than %d files; does one include itself?", name, maxProfiles)
	}
	text, err := readFile(name)
	if err != nil {
		return err
	}
	return p.parseText(strings.TrimPrefix(string(text), "\ufeff"))
}

func (p *profile) parseText(text string) error {
	const maxDepth = 4
	var path []string
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(line)
		key, value, isRelation := strings.Cut(line, "=")
		key, value = strings.Trim(key, " \t*"), strings.Trim(value, " \t\"")
		switch {
		case line == "" || line[0] == '#' || line[0] == ';':
		case includeDirective().MatchString(line):
			if err := p.readPath(includeDirective().FindStringSubmatch(line)[1]); err != nil {
				return err
			}
		case line[0] == '[':
			section, _, _ := strings.Cut(line[1:], "]")
			path = []string{section}
		case line[0] == '}' && len(path) > 1:
			path = path[:len(path)-1]
		case isRelation && (value == "" || value[0] == '{'): // the brace may follow on the next line
			path = append(path, key)
		case isRelation && len(path) < maxDepth:
			p.relations = append(p.relations, relation{append(slices.Clone(path), key), value})
		}
	}
	return nil
}

// getLibDefault returns one of libdefaults. As in MIT Kerberos, the first counts.
func (p *profile) getLibDefault(key string) string {
	for _, r := range p.relations {
		if slices.Equal(r.path, []string{"libdefaults", key}) {
			return r.value
		}
	}
	return ""
}

// keyTypes are the encryption types that drey supports, in order of preference.
var keyTypes = []int32{
	etypeID.AES256_CTS_HMAC_SHA1_96, etypeID.AES128_CTS_HMAC_SHA1_96,
	etypeID.AES256_CTS_HMAC_SHA384_192, etypeID.AES128_CTS_HMAC_SHA256_128, etypeID.RC4_HMAC,
}

func (p *profile) buildConfig() *config.Config {
	c := config.New()
	defaults := &c.LibDefaults
	defaults.DefaultRealm = p.getLibDefault("default_realm")
	defaults.DNSLookupKDC = !slices.Contains([]string{"false", "no", "n", "0", "off"}, strings.ToLower(p.getLibDefault("dns_lookup_kdc")))
	defaults.DefaultTGSEnctypeIDs = keyTypes
	defaults.KDCDefaultOptions = types.NewKrbFlags() // not renewable: a keytab logs in again
	if limit, err := strconv.Atoi(p.getLibDefault("udp_preference_limit")); err == nil {
		defaults.UDPPreferenceLimit = limit
	}
	kdcs := map[string][]string{}
	for _, r := range p.relations {
		word, _, _ := strings.Cut(strings.ReplaceAll(r.value, "\t", " "), " ")
		switch {
		case len(r.path) == 2 && r.path[0] == "domain_realm":
			domain := strings.ToLower(r.path[1])
			c.DomainRealm[domain] = cmp.Or(c.DomainRealm[domain], word)
		case len(r.path) == 3 && r.path[0] == "realms" && r.path[2] == "kdc":
			address := url.URL{Host: strings.TrimPrefix(word, "tcp/")}
			kdcs[r.path[1]] = append(kdcs[r.path[1]], net.JoinHostPort(address.Hostname(), cmp.Or(address.Port(), "88")))
		}
	}
	// A name without a leading dot also covers its subdomains, which the library matches only with the dot.
	for domain, realm := range maps.Clone(c.DomainRealm) {
		subdomains := "." + strings.TrimPrefix(domain, ".")
		c.DomainRealm[subdomains] = cmp.Or(c.DomainRealm[subdomains], realm)
	}
	for realm, addresses := range kdcs {
		c.Realms = append(c.Realms, config.Realm{Realm: realm, KDC: addresses})
	}
	return c
}

func readFile(name string) ([]byte, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	if len(content) > maxFileBytes {
		return nil, fmt.Errorf("%s is larger than %d MB", name, maxFileBytes>>20)
	}
	return content, err
}

package kerberos

import (
	"cmp"
	"slices"
	"strings"

	"github.com/go-krb5/krb5/client"
	"github.com/go-krb5/krb5/keytab"

	"drey/internal/access"
)

// principalKeys are one principal's entries in a keytab.
type principalKeys struct {
	name, realm, path string
	keytab            *keytab.Keytab
}

func (k principalKeys) getPrincipal() string { return k.name + "@" + k.realm }

func loadKeys(settings Settings, p *profile) (principalKeys, error) {
	name, realm, _ := strings.Cut(settings.Principal, "@")
	k := principalKeys{name, cmp.Or(realm, p.getLibDefault("default_realm")), settings.Keytab, keytab.New()}
	content, err := readFile(k.path)
	if err != nil {
		return k, access.Deniedf("kerberos.keytab: %v; correct the path, or the file's owner", err)
	}
	all := keytab.New()
	if !tryUnmarshal(all.Unmarshal, content) {
		return k, access.Deniedf("kerberos.keytab: %s is not a keytab, or was copied as text; check it with klist -k", k.path)
	}
	var otherPrincipals []string
	for _, entry := range all.Entries {
		if owner := entry.Principal.String(); owner == k.getPrincipal() {
			k.keytab.Entries = append(k.keytab.Entries, entry)
		} else if !slices.Contains(otherPrincipals, owner) {
			otherPrincipals = append(otherPrincipals, owner)
		}
	}
	if len(k.keytab.Entries) == 0 {
		return k, access.Deniedf("the keytab %s has no key for %s, only for %s; correct kerberos.principal or kerberos.keytab",
			k.path, k.getPrincipal(), cmp.Or(strings.Join(otherPrincipals[:min(len(otherPrincipals), 5)], ", "), "nobody"))
	}
	return k, nil
}

// logIn uses the highest key version. The library would select keys by date, and request types that the keytab lacks.
func (k principalKeys) logIn(p *profile) (*client.Client, error) {
	newest, version := keytab.New(), uint32(0)
	for _, entry := range k.keytab.Entries {
		version = max(version, entry.KVNO)
	}
	var encryptionTypes []int32
	for _, keyType := range keyTypes {
		for _, entry := range k.keytab.Entries {
			if entry.KVNO == version && entry.Key.KeyType == keyType {
				newest.Entries = append(newest.Entries, entry)
				encryptionTypes = append(encryptionTypes, keyType)
			}
		}
	}
	if len(newest.Entries) == 0 {
		return nil, access.Deniedf("the keytab %s has no AES or RC4 key for %s; ask for a new one", k.path, k.getPrincipal())
	}
	// The KDC chooses the session's key from the same list.
	for _, keyType := range keyTypes {
		if !slices.Contains(encryptionTypes, keyType) {
			encryptionTypes = append(encryptionTypes, keyType)
		}
	}
	conf := p.buildConfig()
	conf.LibDefaults.DefaultTktEnctypeIDs = encryptionTypes
	// Active Directory does not respond to a FAST request.
	session := client.NewWithKeytab(k.name, k.realm, newest, conf, client.DisablePAFXFAST(true))
	err := session.Login()
	// The library decrypts a reply only with the key version that it names. kinit and the JDK accept any, and the versions in
	// a keytab from ktutil are often arbitrary.
	if kdcVersion, isMissing := findMissingKeyVersion(err); isMissing {
		for i := range newest.Entries {
			newest.Entries[i].KVNO = kdcVersion
		}
		err = session.Login()
	}
	if err != nil {
		return nil, k.explainLoginError(err)
	}
	return session, nil
}

// tryUnmarshal discards the library's errors, which quote the keys, and recovers from its panics on a truncated file.
func tryUnmarshal(unmarshal func([]byte) error, content []byte) (ok bool) {
	defer func() { _ = recover() }()
	return unmarshal(slices.Clip(content)) == nil
}

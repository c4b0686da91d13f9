package kerberos

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"drey/internal/access"
	"drey/internal/lazyregexp"
)

// ErrNoKDC means that no KDC responded, so the credentials may still be valid.
var ErrNoKDC = errors.New("no KDC responds")

// SkewAdvice is the fix for clocks that differ by more than Kerberos allows.
const SkewAdvice = "the clocks differ by more than Kerberos allows, usually 5 minutes; synchronize them with NTP"

// containsAnyText searches the error's message, since the library does not expose the KDC's error code.
func containsAnyText(err error, texts ...string) bool {
	return slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(err.Error(), text) })
}

func isUnknownServer(err error) bool {
	return err != nil && containsAnyText(err, "S_PRINCIPAL_UNKNOWN")
}

var (
	missingKeyPattern   = lazyregexp.New(`AS_REP.*matching key not found.* kvno: (-?\d+)`)
	foreignRealmPattern = lazyregexp.New(`requesting for krbtgt/([^\s:]+)`)
)

// findMissingKeyVersion returns the key version of a login reply for which the keytab has no entry.
func findMissingKeyVersion(err error) (version uint32, isMissing bool) {
	match := missingKeyPattern().FindStringSubmatch(fmt.Sprint(err))
	if match == nil {
		return 0, false
	}
	number, parseErr := strconv.ParseInt(match[1], 10, 64)
	return uint32(number), parseErr == nil
}

func explainUnknownServer(err error, host string) error {
	if match := foreignRealmPattern().FindStringSubmatch(err.Error()); match != nil {
		return access.Deniedf("the KDC has no trust path to the realm %s of HTTP/%s; check domain_realm in krb5.conf. drey does not "+
			"follow capaths: add them to the KDC's configuration, or use a principal of that realm", match[1], host)
	}
	return access.Deniedf("the KDC does not know the service HTTP/%s; name that host in Hadoop's configuration as "+
		"its principal does, and check domain_realm in krb5.conf", host)
}

func explainKDCError(err error, principal string) error {
	switch {
	case containsAnyText(err, "AP_ERR_SKEW", "TKT_NYV", "clock skew", "NEVER_VALID"):
		return access.Deniedf("clock skew between this machine and the KDC: %s", SkewAdvice)
	case containsAnyText(err, "Networking_Error"):
		return fmt.Errorf("%w for %s (%v); check the realm's kdc in krb5.conf", ErrNoKDC, principal, getRootCause(err))
	case containsAnyText(err, "no valid existing session", "TKT_EXPIRED"):
		return access.Deniedf("the Kerberos ticket of %s has expired; %s", principal, kinitAdvice)
	case containsAnyText(err, "C_PRINCIPAL_UNKNOWN"):
		return access.Deniedf("the KDC does not know %s; correct kerberos.principal, or have it created", principal)
	case containsAnyText(err, "CLIENT_REVOKED", "KEY_EXPIRED", "NAME_EXP"):
		return access.Deniedf("the KDC has locked %s, or its password has expired; have it unlocked or renewed", principal)
	}
	return access.Deniedf("Kerberos rejected %s (%s); check krb5.conf, and try kinit", principal, getRootCause(err))
}

func (k principalKeys) explainLoginError(err error) error {
	if containsAnyText(err, "KDC_ERR_PREAUTH_FAILED", "BAD_INTEGRITY", "Decrypting_Error", "ETYPE_NOSUPP", "matching key not found") {
		return access.Deniedf("the KDC does not accept the keys of %s in the keytab %s; they were replaced since, "+
			"or are another realm's: get a new keytab", k.getPrincipal(), k.path)
	}
	return explainKDCError(err, k.getPrincipal())
}

func getRootCause(err error) string {
	text := err.Error()
	if index := strings.LastIndex(text, "_Error: "); index >= 0 {
		return text[index+len("_Error: "):]
	}
	return text
}

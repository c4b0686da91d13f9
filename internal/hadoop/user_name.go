package hadoop

import (
	"cmp"
	"regexp"
	"strconv"
	"strings"

	"drey/internal/lazyregexp"
)

var (
	// nameRulePattern matches DEFAULT, or RULE:[COUNT:FORMAT](FILTER)s/FROM/TO/g/L, whose parts after FORMAT are optional.
	nameRulePattern       = lazyregexp.New(`DEFAULT|RULE:\[(\d+):([^\]]*)\](?:\(([^)]*)\))?(?:s/([^/]*)/([^/]*)/(g)?)?/?(L)?`)
	groupReferencePattern = lazyregexp.New(`\$(\d)`)
)

// getKerberosUser returns the user name of drey's principal, or "" without one.
func (c *Config) getKerberosUser() string {
	if !c.UsesKerberos() {
		return ""
	}
	principal, _ := c.Login().LoadPrincipal() // The first request that needs a ticket reports the error.
	return mapPrincipalToUser(c.Get("hadoop.security.auth_to_local"), cmp.Or(principal, c.Login().Principal), c.Login().GetDefaultRealm())
}

// mapPrincipalToUser applies the first matching rule of hadoop.security.auth_to_local. If none matches, it returns the
// principal's first component, since the servers may have rules that the client's configuration lacks.
func mapPrincipalToUser(rules, principal, defaultRealm string) string {
	name, realm, _ := strings.Cut(principal, "@")
	components := strings.Split(name, "/")
	for _, rule := range nameRulePattern().FindAllStringSubmatch(rules, -1) {
		if rule[0] == "DEFAULT" && realm == defaultRealm {
			break
		}
		if user := applyNameRule(rule, realm, components); user != "" {
			return user
		}
	}
	return components[0]
}

// applyNameRule returns "" if rule, a match of nameRulePattern, does not apply or has a pattern that Go does not support.
func applyNameRule(rule []string, realm string, components []string) string {
	count, format, filter, from, to, isGlobal, isLowerCase := rule[1], rule[2], rule[3], rule[4], rule[5], rule[6] != "", rule[7] != ""
	if count != strconv.Itoa(len(components)) {
		return ""
	}
	parameters := []string{"$0", realm}
	for i, component := range components {
		parameters = append(parameters, "$"+strconv.Itoa(i+1), component)
	}
	user := strings.NewReplacer(parameters...).Replace(format)
	passesFilter, _ := regexp.MatchString("^(?:"+cmp.Or(filter, ".*")+")$", user)
	pattern, err := regexp.Compile(from)
	if !passesFilter || err != nil {
		return ""
	}
	template := groupReferencePattern().ReplaceAllString(to, "$${$1}") // Go would read $1x as one name.
	if isGlobal {
		user = pattern.ReplaceAllString(user, template)
	} else if match := pattern.FindStringSubmatchIndex(user); match != nil {
		user = user[:match[0]] + string(pattern.ExpandString(nil, template, user, match)) + user[match[1]:]
	}
	if isLowerCase {
		return strings.ToLower(user)
	}
	return user
}

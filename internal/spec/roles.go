package spec

import (
	"cmp"
	"fmt"
	"path"
	"slices"

	"go.yaml.in/yaml/v4"

	"drey/internal/yamltree"
)

// Role is what a user of drey serve may do. Each role includes the permissions of those before it.
type Role int

// The roles.
const (
	NoRole Role = iota
	Viewer
	Operator
	Admin
)

var roleNames = []string{"none", "viewer", "operator", "admin"}

func (r Role) String() string { return roleNames[r] }

// MarshalText implements encoding.TextMarshaler.
func (r Role) MarshalText() ([]byte, error) { return []byte(r.String()), nil }

// UnmarshalText rejects NoRole, which cannot be granted.
func (r *Role) UnmarshalText(text []byte) error {
	index := slices.Index(roleNames, string(text))
	if index < int(Viewer) {
		return fmt.Errorf("unknown role %q; %s", text, getNameHint(string(text), roleNames[Viewer:]))
	}
	*r = Role(index)
	return nil
}

// Permission is a role for a project, or for some of its jobs.
type Permission struct {
	// Role is viewer, operator or admin.
	Role Role `json:"role"`
	// Jobs lists patterns of job names. If it is empty, the role applies to the project and all its jobs.
	Jobs []string `json:"jobs"`
}

// AppliesTo reports whether p covers job. The job "" is the project itself.
func (p Permission) AppliesTo(job string) bool {
	return len(p.Jobs) == 0 || job != "" && slices.ContainsFunc(p.Jobs, func(pattern string) bool {
		isMatch, _ := path.Match(pattern, job) // CheckPatterns has rejected a malformed one.
		return isMatch
	})
}

// CheckPatterns returns an error for the first pattern that is empty or malformed.
func (p Permission) CheckPatterns() error {
	for _, pattern := range p.Jobs {
		if _, err := path.Match(pattern, ""); err != nil || pattern == "" {
			return fmt.Errorf("%q is not a pattern of job names; write one such as orders-*", pattern)
		}
	}
	return nil
}

// Grant gives a permission to users who sign in through OpenID Connect.
type Grant struct {
	Permission
	Users, Groups []string
}

type grantKeys struct {
	Role   scalar     `key:"role" doc:"viewer, operator or admin."`
	Users  scalarList `key:"users" doc:"The users who have the role, by verified e-mail address or else by subject."`
	Groups scalarList `key:"groups" doc:"The groups whose members have the role."`
	Jobs   pathList   `key:"jobs" doc:"Patterns of the job names that the role applies to. Default: the whole project."`
}

type grantList []Grant

func (l *grantList) decodeNode(key, value *yaml.Node) error {
	if value.Kind != yaml.SequenceNode && !yamltree.IsNull(value) {
		return yamltree.Errorf(key, "%s takes a list; write %[1]s: [{role: viewer, groups: [staff]}]", key.Value)
	}
	for _, item := range value.Content {
		var keys grantKeys
		if err := decodeKeys("an item of "+key.Value, item, &keys); err != nil {
			return err
		}
		grant := Grant{Users: keys.Users.listValues(), Groups: keys.Groups.listValues(), Jobs: keys.Jobs.items.listValues()}
		if err := cmp.Or(grant.Role.UnmarshalText([]byte(keys.Role.raw)), grant.CheckPatterns()); err != nil {
			return yamltree.Errorf(item, "%s: %v", key.Value, err)
		}
		if len(grant.Users)+len(grant.Groups) == 0 {
			return yamltree.Errorf(item, "this item of %s applies to nobody; add users or groups", key.Value)
		}
		*l = append(*l, grant)
	}
	return nil
}

func (l scalarList) listValues() (values []string) {
	for _, item := range l {
		values = append(values, item.raw)
	}
	return values
}

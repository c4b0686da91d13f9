package access

import (
	"context"
	"crypto/subtle"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"drey/internal/project"
	"drey/internal/spec"
)

// tokenReadTimeout limits how long a request waits for a storage that hangs.
const tokenReadTimeout = 3 * time.Second

// Principal is the sender of a request, with its permissions in one project. The zero Principal is anonymous.
type Principal struct {
	Name        string
	permissions []spec.Permission
}

// GetRole returns the role for a job, or for the project itself if job is empty.
func (p Principal) GetRole(job string) (role spec.Role) {
	for _, permission := range p.permissions {
		if permission.AppliesTo(job) {
			role = max(role, permission.Role)
		}
	}
	return role
}

// HasAnyRole reports whether p may see at least a part of the project.
func (p Principal) HasAnyRole() bool { return len(p.permissions) > 0 }

// Authenticator identifies the senders of one project's requests. It is safe for concurrent use.
type Authenticator struct {
	Tokens Tokens
	// MaxTokenAge is how long a named token may be accepted after its revocation, while the storage is reachable.
	MaxTokenAge time.Duration

	mutex       sync.Mutex
	namedTokens []storedToken
	readAt      time.Time
}

// Authenticate uses only the Authorization header, because a browser sends a cookie to every port of the host. The header may have
// a token for each project, with commas between them. signIn may be nil.
func (a *Authenticator) Authenticate(r *http.Request, p *project.Project, signIn *SignIn) Principal {
	const maxTokenCount = 100
	if scheme, list, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		for _, token := range strings.SplitN(list, ",", maxTokenCount) {
			if principal := a.identifyToken(strings.TrimSpace(token), p, signIn); principal.Name != "" {
				return principal
			}
		}
	}
	return Principal{}
}

func (a *Authenticator) identifyToken(presented string, p *project.Project, signIn *SignIn) Principal {
	matches := func(token string) bool { return subtle.ConstantTimeCompare([]byte(presented), []byte(token)) == 1 }
	switch {
	case presented == "":
		return Principal{}
	case matches(a.Tokens.Full):
		return Principal{"the full token", []spec.Permission{{Role: spec.Admin}}}
	case matches(a.Tokens.ReadOnly):
		return Principal{"the read-only token", []spec.Permission{{Role: spec.Viewer}}}
	case strings.HasPrefix(presented, namedTokenPrefix):
		return a.findNamedToken(p, hashSecret(presented))
	}
	user, isValid := signIn.verifySession(presented)
	if !isValid {
		return Principal{}
	}
	principal := Principal{Name: user.Subject}
	for _, grant := range p.File.Roles {
		isMember := slices.ContainsFunc(grant.Groups, func(group string) bool { return slices.Contains(user.Groups, group) })
		if isMember || slices.Contains(grant.Users, user.Subject) {
			principal.permissions = append(principal.permissions, grant.Permission)
		}
	}
	return principal
}

// findNamedToken keeps the last tokens that it has read while the storage is down, which is when people need the page.
func (a *Authenticator) findNamedToken(p *project.Project, hash string) Principal {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	if time.Since(a.readAt) > a.MaxTokenAge {
		ctx, cancel := context.WithTimeout(context.Background(), tokenReadTimeout)
		defer cancel()
		if tokens, err := readTokens(ctx, p); err == nil {
			a.namedTokens = tokens
		}
		a.readAt = time.Now()
	}
	for _, token := range a.namedTokens {
		if token.SHA256 == hash && (token.Expires == nil || time.Now().Before(*token.Expires)) {
			return Principal{"token " + token.Name, []spec.Permission{token.Permission}}
		}
	}
	return Principal{}
}

// ForgetTokens makes the next request read the named tokens again.
func (a *Authenticator) ForgetTokens() {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	a.readAt = time.Time{}
}

package access

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"time"

	"drey/internal/concurrent"
	"drey/internal/project"
	"drey/internal/spec"
	"drey/internal/storage"
)

const namedTokenPrefix = "drey_"

// NamedToken describes a token without its secret.
type NamedToken struct {
	// Name identifies the token in the audit log.
	Name string `json:"name"`
	spec.Permission
	// Created is when it was created.
	Created time.Time `json:"created"`
	// Expires is null for a token that does not expire.
	Expires *time.Time `json:"expires"`
}

// storedToken is a file in the project's directory _tokens. A secret has 128 random bits, so a plain hash protects it.
type storedToken struct {
	NamedToken
	SHA256 string `json:"sha256"`
}

func hashSecret(secret string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(secret))) }

func getTokenDirectory(p *project.Project) string { return storage.Join(p.Directory(), "_tokens") }

func getTokenPath(p *project.Project, name string) (string, error) {
	if spec.CheckJobName(name) != nil {
		return "", project.NewUsageError(fmt.Sprintf("%q is not a token's name; use up to 64 of a-z A-Z 0-9 . - _, starting with a letter or digit", name))
	}
	return storage.Join(getTokenDirectory(p), name+".json"), nil
}

// CreatedToken is the only output that holds a token's secret.
type CreatedToken struct {
	NamedToken
	// Token is the bearer token. It cannot be shown again.
	Token string `json:"token"`
}

// CreateToken stores a token that expires after lifetime, or never if that is zero.
func CreateToken(ctx context.Context, p *project.Project, name string, permission spec.Permission, lifetime time.Duration) (CreatedToken, error) {
	path, err := getTokenPath(p, name)
	if err != nil {
		return CreatedToken{}, err
	} else if err := permission.CheckPatterns(); err != nil {
		return CreatedToken{}, project.NewUsageError(err.Error())
	}
	permission.Jobs = append([]string{}, permission.Jobs...)
	token := CreatedToken{NamedToken{Name: name, Permission: permission, Created: time.Now().UTC().Truncate(time.Second)}, namedTokenPrefix + rand.Text()}
	if lifetime > 0 {
		token.Expires = new(time.Now().UTC().Add(lifetime))
	}
	content, err := json.Marshal(storedToken{token.NamedToken, hashSecret(token.Token)})
	if err == nil {
		err = p.Store.Create(ctx, path, bytes.NewReader(content))
	}
	if errors.Is(err, fs.ErrExist) {
		return CreatedToken{}, project.NewRejectedError("there is a token called %s; choose another name, or revoke that one first", name)
	} else if err != nil {
		return CreatedToken{}, err
	}
	summary := fmt.Sprintf("created the token %s with the role %s", name, permission.Role)
	if len(permission.Jobs) > 0 {
		summary += " for " + strings.Join(permission.Jobs, ", ")
	}
	p.RecordChange(ctx, project.AuditEntry{Action: "token", Summary: summary}, nil)
	return token, nil
}

// RevokeToken deletes a token.
func RevokeToken(ctx context.Context, p *project.Project, name string) error {
	path, err := getTokenPath(p, name)
	if err != nil {
		return err
	}
	if _, err := p.Store.Stat(ctx, path); errors.Is(err, fs.ErrNotExist) {
		return project.NewUsageError(fmt.Sprintf("there is no token called %s; drey serve token list shows the tokens", name))
	}
	err = p.Store.RemoveAll(ctx, path)
	p.RecordChange(ctx, project.AuditEntry{Action: "token", Summary: "revoked the token " + name}, err)
	return err
}

// ListTokens returns the tokens by name, including those that have expired.
func ListTokens(ctx context.Context, p *project.Project) ([]NamedToken, error) {
	stored, err := readTokens(ctx, p)
	tokens := []NamedToken{}
	for _, token := range stored {
		tokens = append(tokens, token.NamedToken)
	}
	return tokens, err
}

// readTokens skips a file that is damaged, unreadable or just deleted, which then grants nothing.
func readTokens(ctx context.Context, p *project.Project) ([]storedToken, error) {
	files, err := project.IgnoreNotExist(p.Store.List(ctx, getTokenDirectory(p)))
	if err != nil {
		return nil, err
	}
	tokens, err := concurrent.Map(ctx, project.MaxConcurrentCalls, files, func(file storage.Entry) (token storedToken, _ error) {
		content, err := storage.ReadFile(ctx, p.Store, storage.Join(getTokenDirectory(p), file.Name))
		if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrPermission) {
			return token, err
		}
		// A copy under another name, such as an editor's backup, could not be revoked.
		if json.Unmarshal(content, &token) != nil || file.Name != token.Name+".json" {
			token = storedToken{}
		}
		return token, nil
	})
	return slices.DeleteFunc(tokens, func(token storedToken) bool { return token.Name == "" }), err
}

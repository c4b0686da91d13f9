// Package access decides who may use the web page and its API.
package access

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"drey/internal/storage"
	"drey/internal/storage/file"
)

const minTokenLength = 20

// Tokens are a project's two secrets.
type Tokens struct{ Full, ReadOnly string }

// TokenDir returns the directory of a project's tokens for the current user.
func TokenDir(project string) (string, error) {
	config, err := os.UserConfigDir()
	return filepath.Join(config, "drey", "tokens", project), err
}

// LoadTokens reads the tokens in dir, and creates those that are missing.
func LoadTokens(ctx context.Context, dir string) (tokens Tokens, err error) {
	if tokens.Full, err = loadToken(ctx, filepath.Join(dir, "full")); err != nil {
		return Tokens{}, err
	}
	if tokens.ReadOnly, err = loadToken(ctx, filepath.Join(dir, "read-only")); err == nil && tokens.ReadOnly == tokens.Full {
		err = fmt.Errorf("the two tokens in %s are equal; delete one of the files to generate a new token", dir)
	}
	return tokens, err
}

// LoadSessionSecret reads the secret in dir that signs the tokens of signed-in users, and creates it if it is missing.
func LoadSessionSecret(ctx context.Context, dir string) (string, error) {
	return loadToken(ctx, filepath.Join(dir, "session-secret"))
}

func loadToken(ctx context.Context, path string) (string, error) {
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		err = file.New(filepath.Dir(path)).Create(ctx, path, storage.Secret{Reader: strings.NewReader(rand.Text() + "\n")})
	} else if err == nil && info.Mode().Perm()&0o077 != 0 {
		return "", fmt.Errorf("other users can read or change the token in %s; delete the file to generate a new token", path)
	}
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return "", fmt.Errorf("cannot create the token file %s: %w", path, err)
	}
	content, err := os.ReadFile(path)
	token := strings.TrimSpace(string(content))
	hasInvalidCharacter := strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' })
	if err == nil && (len(token) < minTokenLength || hasInvalidCharacter) {
		err = fmt.Errorf("%s contains no token of at least %d printable ASCII characters; delete the file to generate one", path, minTokenLength)
	}
	return token, err
}

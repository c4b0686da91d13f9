package release

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"filippo.io/age"

	"drey/internal/concurrent"
)

// The environment variables that supply the project key, or the path of its file.
const (
	KeyVariable     = "DREY_KEY"
	KeyFileVariable = "DREY_KEY_FILE"
)

// ErrNoKey means that no key was supplied and the default key file does not exist.
var ErrNoKey = errors.New("no project key")

// Keyring locates the age key that decrypts a project's variables. It reads the key at each use, because another
// process may create the file later.
type Keyring struct {
	Env     Env
	Project string
}

// DefaultPath returns the key file in the user's configuration directory, or "" if Env names no such directory.
func (k Keyring) DefaultPath() string {
	configDir, _ := k.Env("XDG_CONFIG_HOME")
	if home, _ := k.Env("HOME"); configDir == "" && home != "" {
		configDir = filepath.Join(home, ".config")
	}
	if configDir == "" {
		return ""
	}
	return filepath.Join(configDir, "drey", "keys", k.Project)
}

// LoadKey reads the key from $DREY_KEY, else from $DREY_KEY_FILE, else from DefaultPath.
func (k Keyring) LoadKey() (*age.HybridIdentity, error) {
	if text, _ := k.Env(KeyVariable); text != "" {
		return parseKey(text, "$"+KeyVariable)
	}
	if path, _ := k.Env(KeyFileVariable); path != "" {
		return readKey(path)
	}
	key, err := readKey(k.DefaultPath())
	if errors.Is(err, fs.ErrNotExist) {
		return nil, ErrNoKey
	}
	return key, err
}

func readKey(path string) (*age.HybridIdentity, error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the project key: %w", err)
	}
	return parseKey(string(content), path)
}

// parsedKeys is keyed by a key's text, since parsing derives the whole key pair from it.
var parsedKeys concurrent.Cache[string, []age.Identity]

// parseKey omits the parser's error, which may quote the key.
func parseKey(text, source string) (*age.HybridIdentity, error) {
	identities, err := parsedKeys.GetOrCompute(text, func() ([]age.Identity, error) {
		return age.ParseIdentities(strings.NewReader(strings.TrimSpace(text)))
	})
	if err == nil && len(identities) == 1 {
		if key, ok := identities[0].(*age.HybridIdentity); ok {
			return key, nil
		}
	}
	return nil, fmt.Errorf("%s is not a project key; expected one line that starts with AGE-SECRET-KEY-PQ-1", source)
}

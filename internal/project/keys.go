package project

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"filippo.io/age"

	"drey/internal/journal"
	"drey/internal/release"
	"drey/internal/storage"
	"drey/internal/storage/file"
)

// publicKeyName is the file that lets a process without the project key encrypt values for that key.
const publicKeyName = "_key.pub"

func (p *Project) getKeyring() release.Keyring {
	return release.Keyring{Env: p.Env, Project: p.File.Project}
}

// LoadValues returns the values that r was deployed with, or a *release.MissingValuesError.
func (p *Project) LoadValues(r release.Release) (release.Values, error) {
	return p.getKeyring().LoadValues(r)
}

// EncryptValues adds to each release of state its values, encrypted for the current project key. It skips a release whose
// values this process does not have.
func (p *Project) EncryptValues(ctx context.Context, state journal.State) (_ journal.State, changed bool, _ error) {
	if !slices.ContainsFunc(state.ListReleases(), release.Release.HasVariables) {
		return state, false, nil
	}
	projectKey, err := p.loadPublicKey(ctx)
	if projectKey == nil {
		return state, false, err
	}
	projectKeyID := release.KeyID(projectKey)
	state = state.MapReleases(func(r release.Release) release.Release {
		isCurrent := r.Encrypted != nil && r.Encrypted.ProjectKey == projectKeyID
		values, loadErr := p.LoadValues(r)
		if hasValues := loadErr == nil && len(values) > 0; err == nil && hasValues && !isCurrent {
			r.Encrypted, err = p.encryptForKeys(ctx, values, projectKey)
			changed = true
		}
		return r
	})
	return state, changed, err
}

// encryptForKeys adds this user's key, so that a user without the project key can roll back their own releases.
func (p *Project) encryptForKeys(ctx context.Context, values release.Values, projectKey *age.HybridRecipient) (*release.EncryptedValues, error) {
	ownKey, err := p.loadOrCreateKey(ctx)
	if err != nil {
		return nil, err
	}
	if ownKey == nil || ownKey.Recipient().String() == projectKey.String() {
		return values.Encrypt(projectKey)
	}
	return values.Encrypt(projectKey, ownKey.Recipient())
}

// EncryptText implements cluster.Request.Encrypt.
func (p *Project) EncryptText(ctx context.Context, text string) ([]byte, error) {
	projectKey, err := p.loadPublicKey(ctx)
	if projectKey == nil {
		return nil, err
	}
	encrypted, err := p.encryptForKeys(ctx, release.NewTextValues(text), projectKey)
	if err != nil {
		return nil, err
	}
	return encrypted.Ciphertext, nil
}

// loadPublicKey returns the project's public key. The first user's key becomes the project's. It returns nil if the
// project has none and this process cannot create one.
func (p *Project) loadPublicKey(ctx context.Context) (*age.HybridRecipient, error) {
	path := storage.Join(p.Directory(), publicKeyName)
	content, err := storage.ReadFile(ctx, p.Store, path)
	if errors.Is(err, fs.ErrNotExist) {
		ownKey, keyErr := p.loadOrCreateKey(ctx)
		if ownKey == nil {
			return nil, keyErr
		}
		if err = p.Store.Create(ctx, path, strings.NewReader(ownKey.Recipient().String()+"\n")); err == nil {
			return ownKey.Recipient(), nil
		}
		if errors.Is(err, fs.ErrExist) {
			content, err = storage.ReadFile(ctx, p.Store, path)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("cannot load the project's public key: %w", err)
	}
	key, err := age.ParseHybridRecipient(strings.TrimSpace(string(content)))
	if err != nil {
		return nil, fmt.Errorf("%s is damaged (%w); delete it, and run drey up with the project key", path, err)
	}
	return key, nil
}

// loadOrCreateKey returns nil, after a warning, if there is no key and no file can be created for one.
func (p *Project) loadOrCreateKey(ctx context.Context) (*age.HybridIdentity, error) {
	key, err := p.getKeyring().LoadKey()
	if !errors.Is(err, release.ErrNoKey) {
		return key, err
	}
	path := p.getKeyring().DefaultPath()
	switch err := p.createKey(ctx, path); {
	case err == nil:
		p.Report("", fmt.Sprintf("created the key %s, which encrypts the values of variables; pass it to drey serve and CI in $%s or $%s",
			path, release.KeyFileVariable, release.KeyVariable), false)
	case !errors.Is(err, fs.ErrExist):
		p.keyWarning.Do(func() {
			p.Report("", fmt.Sprintf("warning: cannot create a key for the values of variables: %v; supply one in $%s", err, release.KeyVariable), false)
		})
		return nil, nil
	}
	return p.getKeyring().LoadKey()
}

func (p *Project) createKey(ctx context.Context, path string) error {
	if path == "" {
		return errors.New("$HOME is not set")
	}
	if _, inState := storage.SplitRelative(p.File.State, path); inState {
		return fmt.Errorf("%s is inside the state directory", path)
	}
	key, err := age.GenerateHybridIdentity()
	if err != nil {
		return err
	}
	return file.New(filepath.Dir(path)).Create(ctx, path, storage.Secret{Reader: strings.NewReader(key.String() + "\n")})
}

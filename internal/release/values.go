package release

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"filippo.io/age"

	"drey/internal/concurrent"
)

// The plaintext is padded to a multiple of paddingSize bytes, which conceals the length of a value.
const paddingSize = 256

// Values holds the value of each of a release's variables, by name.
type Values map[string]string

// Lookup implements Env.
func (v Values) Lookup(name string) (string, bool) {
	value, found := v[name]
	return value, found
}

// EncryptedValues are Values in the age format.
type EncryptedValues struct {
	// ProjectKey is the KeyID of the project's key at the time of encryption.
	ProjectKey string `json:"projectKey"`
	// Ciphertext is the encrypted values.
	Ciphertext []byte `json:"ciphertext"`
}

// KeyID identifies a public key, which is itself 2 KB long.
func KeyID(key *age.HybridRecipient) string {
	return fmt.Sprintf("%.16x", sha256.Sum256([]byte(key.String())))
}

// Encrypt encrypts the values for projectKey and for any otherKeys.
func (v Values) Encrypt(projectKey *age.HybridRecipient, otherKeys ...age.Recipient) (*EncryptedValues, error) {
	// JSON strings cannot carry invalid UTF-8, which the environment can.
	raw := map[string][]byte{}
	for name, value := range v {
		raw[name] = []byte(value)
	}
	plaintext, err := json.Marshal(raw)
	if err != nil {
		return nil, err
	}
	plaintext = append(plaintext, strings.Repeat(" ", paddingSize-len(plaintext)%paddingSize)...)
	var ciphertext bytes.Buffer
	writer, err := age.Encrypt(&ciphertext, append([]age.Recipient{projectKey}, otherKeys...)...)
	if err != nil {
		return nil, err
	}
	_, err = writer.Write(plaintext)
	err = errors.Join(err, writer.Close())
	return &EncryptedValues{ProjectKey: KeyID(projectKey), Ciphertext: ciphertext.Bytes()}, err
}

// decryptionInput identifies its key by address, which parsedKeys makes unique.
type decryptionInput struct {
	key              *age.HybridIdentity
	ciphertextSHA256 [sha256.Size]byte
}

// decryptedValues saves a key exchange for each release at each read of a journal's head.
var decryptedValues concurrent.Cache[decryptionInput, Values]

// decryptValues returns a map that its callers share, and must not modify.
func (k Keyring) decryptValues(encrypted *EncryptedValues) (Values, error) {
	if encrypted == nil {
		return nil, errors.New("the release was stored without its values")
	}
	key, err := k.LoadKey()
	if errors.Is(err, ErrNoKey) {
		return nil, fmt.Errorf("there is no project key in $%s, $%s or %s", KeyVariable, KeyFileVariable, k.DefaultPath())
	}
	if err != nil {
		return nil, err
	}
	input := decryptionInput{key, sha256.Sum256(encrypted.Ciphertext)}
	return decryptedValues.GetOrCompute(input, func() (Values, error) { return decryptWithKey(encrypted.Ciphertext, key) })
}

func decryptWithKey(ciphertext []byte, key *age.HybridIdentity) (Values, error) {
	var raw map[string][]byte
	plaintext, err := age.Decrypt(bytes.NewReader(ciphertext), key)
	if _, isWrongKey := errors.AsType[*age.NoIdentityMatchError](err); isWrongKey {
		return nil, fmt.Errorf("the stored values need the project key, which $%s or $%s can supply", KeyVariable, KeyFileVariable)
	}
	if err == nil {
		err = json.NewDecoder(plaintext).Decode(&raw)
	}
	if err != nil {
		return nil, fmt.Errorf("the stored values are damaged: %w", err)
	}
	values := Values{}
	for name, value := range raw {
		values[name] = string(value)
	}
	return values, nil
}

// textName is the name under which NewTextValues stores its text.
const textName = "text"

// NewTextValues wraps a text that holds values, for Values.Encrypt and Keyring.DecryptText.
func NewTextValues(text string) Values { return Values{textName: text} }

// DecryptText returns the text that was given to NewTextValues.
func (k Keyring) DecryptText(ciphertext []byte) (string, error) {
	values, err := k.decryptValues(&EncryptedValues{Ciphertext: ciphertext})
	return values[textName], err
}

// MissingValuesError names the variables whose deployed value is neither in the environment nor decryptable.
type MissingValuesError struct {
	Unset, Changed []string
	// Cause is the reason why the stored values could not be used.
	Cause error
}

func (e *MissingValuesError) Error() string {
	var problems []string
	for _, name := range e.Unset {
		problems = append(problems, "${"+name+"} is not set")
	}
	for _, name := range e.Changed {
		problems = append(problems, "${"+name+"} differs from the deployed value")
	}
	return fmt.Sprintf("%s, and %v", strings.Join(problems, ", "), e.Cause)
}

// LoadValues returns the values that r was deployed with. Each comes from the environment or from r.Encrypted,
// whichever matches its fingerprint. With a *MissingValuesError it returns those that it found.
func (k Keyring) LoadValues(r Release) (Values, error) {
	values := Values{}
	collect := func(source Env) (complete bool) {
		for name, fingerprint := range r.Variables {
			if value, found := source(name); found && fingerprint == newFingerprint(fingerprint.Salt, value) {
				values[name] = value
			}
		}
		return len(values) == len(r.Variables)
	}
	if collect(k.Env) {
		return values, nil
	}
	stored, err := k.decryptValues(r.Encrypted)
	if collect(stored.Lookup) {
		return values, nil
	}
	if err == nil {
		err = errors.New("the stored values do not match their fingerprints")
	}
	missing := &MissingValuesError{Cause: err}
	for _, name := range slices.Sorted(maps.Keys(r.Variables)) {
		if _, found := values[name]; found {
			continue
		}
		if _, isSet := k.Env(name); isSet {
			missing.Changed = append(missing.Changed, name)
		} else {
			missing.Unset = append(missing.Unset, name)
		}
	}
	return values, missing
}

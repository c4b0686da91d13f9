package release_test

import (
	"testing"

	"filippo.io/age"

	"drey/internal/release"
)

func TestEncryptedTextIsDecryptedOnlyWithItsKey(t *testing.T) {
	const text = `{"quorum":"zk1:2181"}`
	key, err := age.GenerateHybridIdentity()
	if err != nil {
		t.Fatal(err)
	}
	encrypted, err := release.NewTextValues(text).Encrypt(key.Recipient())
	if err != nil {
		t.Fatal(err)
	}
	for expected, env := range map[string]release.Values{text: {release.KeyVariable: key.String()}, "": {}} {
		decrypted, err := release.Keyring{Env: env.Lookup}.DecryptText(encrypted.Ciphertext)
		if decrypted != expected || (err == nil) != (expected == text) {
			t.Errorf("DecryptText returned %q, %v; expected %q", decrypted, err, expected)
		}
	}
}

package release

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"slices"
	"strings"

	"drey/internal/redact"
)

// Fingerprint detects a change of a variable's value without revealing the value.
type Fingerprint struct {
	// Salt is a random string, and the key of the HMAC.
	Salt string `json:"salt"`
	// Sum is the HMAC-SHA256 of the value, in hexadecimal.
	Sum string `json:"sum"`
}

// WithFingerprints returns r with a fingerprint of each variable's value in env. A variable takes its salt from
// the first of saltSources that has it, so that Changes can compare the two.
func (r Release) WithFingerprints(env Env, saltSources ...Release) (Release, error) {
	values := expander{env: env}
	r.Variables = maps.Clone(r.Variables)
	for name := range r.Variables {
		r.Variables[name] = newFingerprint(getSalt(name, saltSources), values.getValue(name))
	}
	return r, values.getError()
}

func newFingerprint(salt, value string) Fingerprint {
	sum := hmac.New(sha256.New, []byte(salt))
	sum.Write([]byte(value))
	return Fingerprint{Salt: salt, Sum: hex.EncodeToString(sum.Sum(nil))}
}

func getSalt(name string, releases []Release) string {
	for _, other := range releases {
		if salt := other.Variables[name].Salt; salt != "" {
			return salt
		}
	}
	return rand.Text()
}

// Secrets lists the values of the releases' variables, longest first, since one may contain another.
func Secrets(env Env, releases ...Release) []redact.Secret {
	var secrets []redact.Secret
	for _, r := range releases {
		for name := range r.Variables {
			value, _ := env(name)
			secrets = append(secrets, redact.ListEncodings(value, "${"+name+"}")...)
		}
	}
	return redact.SortSecrets(secrets)
}

// LiteralSecrets lists the passwords and tokens that are written in r's settings instead of in variables.
func (r Release) LiteralSecrets() []redact.Secret {
	var secrets []redact.Secret
	for _, settings := range []map[string]Text{r.Job.Config, r.Job.Env, r.ClusterSettings.Config, r.ClusterSettings.Env} {
		for key, text := range settings {
			if isLiteralSecret(key, text) && len(text) >= redact.MinLineLength {
				secrets = append(secrets, redact.ListEncodings(string(text), RedactedValue)...)
			}
		}
	}
	return secrets
}

// HasSameSecrets reports whether both releases have the same fingerprints and the same literal secrets.
func (r Release) HasSameSecrets(other Release) bool {
	return maps.Equal(r.Variables, other.Variables) &&
		slices.Equal(redact.SortSecrets(r.LiteralSecrets()), redact.SortSecrets(other.LiteralSecrets()))
}

// RedactedValue replaces a secret that is not in a variable.
const RedactedValue = "(hidden)"

var secretWords = []string{"password", "secret", "token", "apikey", "api-key", "api_key", "access-key", "account.key", "jaas"}

// IsSecretKey reports whether the name of a setting or an argument indicates a secret.
func IsSecretKey(key string) bool {
	return slices.ContainsFunc(secretWords, func(word string) bool { return strings.Contains(strings.ToLower(key), word) })
}

func isLiteralSecret(key string, text Text) bool {
	return IsSecretKey(key) && !strings.HasPrefix(string(text), "${")
}

// WithoutSecrets returns r for display: without its encrypted values, and with its literal secrets redacted.
func (r Release) WithoutSecrets() Release {
	r.Encrypted = nil
	for _, settings := range []*map[string]Text{&r.Job.Config, &r.Job.Env, &r.ClusterSettings.Config, &r.ClusterSettings.Env} {
		*settings = maps.Clone(*settings)
		for key, text := range *settings {
			if isLiteralSecret(key, text) {
				(*settings)[key] = RedactedValue
			}
		}
	}
	return r
}

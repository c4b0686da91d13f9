package redact

import (
	"reflect"
	"slices"
	"strings"
)

// identifierKeys are the JSON keys, in lower case, whose strings are never redacted. drey generates these strings or
// stores them unencrypted, and scripts pass them on: TOPIC=orders must not rename the job orders, nor HOST=localhost
// break a URL. Every other key is redacted, so an omission from this list cannot leak a secret.
var identifierKeys = slices.Sorted(strings.FieldsSeq(`
	project job renamedfrom candidates cluster subject by role
	id flinkjobid applicationid flinkversion operator uid claim vertexid inputs
	path folder file url restoredfrom latestsnapshot from snapshot snapshots log location
	state health standby kind type purpose action status evidence backend format trend`))

// releaseKey is exempt with all that is below it, since a release holds ${NAME} in place of each value.
const releaseKey = "release"

// isExempt reports whether value is an identifier or a list of identifiers, judging by its key.
func isExempt(key string, value reflect.Value) bool {
	if value.Kind() == reflect.Interface {
		value = value.Elem()
	}
	key = strings.ToLower(key)
	_, isIdentifier := slices.BinarySearch(identifierKeys, key)
	isStringList := value.Kind() == reflect.Slice && value.Type().Elem().Kind() == reflect.String
	holdsStrings := value.Kind() == reflect.String || isStringList
	return key == releaseKey || isIdentifier && holdsStrings
}

package flink

import (
	"strings"

	"drey/internal/lazyregexp"
)

// serializerIdentity matches Object.toString() of a serializer, such as org.apache.flink.x.PojoSerializer@3a06d10b.
var serializerIdentity = lazyregexp.New(`(?:[\w$]+\.)*([\w$]*Serializer[\w$]*)@[0-9a-f]{1,8}\b`)

// explainSerializers removes the packages and hash codes of the serializers in an exception's message, and adds the
// cause and the next step to a StateMigrationException, which names neither the state nor the field.
func explainSerializers(message string) string {
	message = serializerIdentity().ReplaceAllString(message, "$1")
	if strings.Contains(message, "StateMigrationException") {
		message += "\nA state's key, type or TTL differs from the snapshot's, as when a POJO field has another type. " +
			"Revert that, or reset the operator with --drop-state OPERATOR."
	}
	return message
}

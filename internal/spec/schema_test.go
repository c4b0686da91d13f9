package spec

import (
	"encoding/json"
	"flag"
	"os"
	"reflect"
	"testing"
)

var update = flag.Bool("update", false, "rewrite docs/drey.schema.json")

type schema = map[string]any

func TestSchemaIsCurrent(t *testing.T) {
	const path = "../../docs/drey.schema.json"
	encoded, err := generateSchema()
	expected := string(encoded) + "\n"
	if err == nil && *update {
		err = os.WriteFile(path, []byte(expected), 0o644)
	}
	if err != nil {
		t.Fatal(err)
	}
	if actual, err := os.ReadFile(path); err != nil || string(actual) != expected {
		t.Errorf("%s is out of date (read error: %v); go test ./internal/spec -run Schema -update", path, err)
	}
}

// generateSchema returns a JSON Schema of the job file, for editors. Load validates more strictly.
func generateSchema() ([]byte, error) {
	root := buildSchema(reflect.TypeFor[fileKeys]())
	keys := root["properties"].(schema)
	keys["clusters"].(schema)["additionalProperties"] = buildSchema(reflect.TypeFor[clusterKeys]())
	keys["jobs"].(schema)["additionalProperties"] = buildSchema(reflect.TypeFor[jobKeys]())
	root["$schema"], root["title"], root["required"] = "http://json-schema.org/draft-07/schema#", "drey.yaml", []string{"project", "state"}
	return json.MarshalIndent(root, "", "  ")
}

func buildSchema(value reflect.Type) schema {
	// A scalar is read as text, regardless of its YAML type.
	scalarSchema := schema{"type": []string{"string", "number", "boolean"}}
	switch value {
	case reflect.TypeFor[scalar](), reflect.TypeFor[countScalar](), reflect.TypeFor[intervalScalar](), reflect.TypeFor[Schedule](), reflect.TypeFor[runSchedule](),
		reflect.TypeFor[lagLimit]():
		return scalarSchema
	case reflect.TypeFor[scalarList]():
		return schema{"type": []string{"array", "null"}, "items": scalarSchema}
	case reflect.TypeFor[grantList]():
		return schema{"type": []string{"array", "null"}, "items": buildSchema(reflect.TypeFor[grantKeys]())}
	case reflect.TypeFor[pathList]():
		return schema{"anyOf": []schema{scalarSchema, buildSchema(reflect.TypeFor[scalarList]())}}
	case reflect.TypeFor[settingLayers](), reflect.TypeFor[namedEntries]():
		return schema{"type": []string{"object", "null"}}
	case reflect.TypeFor[Keep]():
		return schema{"anyOf": []schema{scalarSchema, buildSchema(reflect.TypeFor[keepKeys]())}}
	case reflect.TypeFor[Autoscale]():
		return schema{"anyOf": []schema{scalarSchema, buildSchema(reflect.TypeFor[autoscaleKeys]())}}
	case reflect.TypeFor[Recovery]():
		return schema{"anyOf": []schema{scalarSchema, buildSchema(reflect.TypeFor[recoveryKeys]())}}
	}
	keys := schema{"<<": schema{}}
	for name, index := range getKeySet(value).fields {
		field := value.FieldByIndex(index)
		key := buildSchema(field.Type)
		key["description"], keys[name] = field.Tag.Get("doc"), key
	}
	return schema{"type": []string{"object", "null"}, "properties": keys, "patternProperties": schema{"^x-": schema{}}, "additionalProperties": false}
}

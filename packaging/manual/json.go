package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"time"

	"drey/internal/cli"
)

const jsonPageIntroduction = "# JSON output\n\n<!-- Written by go run ./packaging/manual -->\n\n" +
	"With `--json`, a command prints one JSON document on standard output; `logs` prints one object on each line.\n" +
	"A key is always present, with an empty value if it does not apply, unless it is marked optional. An empty array may be `null`.\n" +
	"Times are in RFC 3339 format. A command that fails prints an [error](#error): on standard output, or on standard error after a result.\n" +
	"In a path, `[]` stands for each element of an array and `*` for each key of an object. Later releases may add keys.\n"

var (
	// fieldName has at least 4 letters, since a shorter word such as SQL or Go is rarely a reference to a field.
	fieldName = regexp.MustCompile(`\b[A-Z]\w{3,}`)
	// valueList starts with a literal value, which must not be capitalized.
	valueList      = regexp.MustCompile(`^[a-z-]+(, [a-z-]+)* or [a-z-]+\.$`)
	scalarJSONType = map[reflect.Type]string{
		reflect.TypeFor[time.Time](): "time", reflect.TypeFor[time.Duration](): "nanoseconds", reflect.TypeFor[[]byte](): "base64",
	}
)

// jsonPage builds docs/json.md from the output types and the comments on their fields.
type jsonPage struct {
	bytes.Buffer
	command string
	// comments are keyed by "PACKAGE_PATH.Type.Field".
	comments map[string]string
	// firstUses names where each nested type is described, so that it is described once.
	firstUses map[reflect.Type]string
	err       error
}

func generateJSONPage() ([]byte, error) {
	comments, err := readFieldComments()
	page := jsonPage{comments: comments, firstUses: map[reflect.Type]string{}, err: err}
	page.WriteString(jsonPageIntroduction)
	for _, output := range cli.JSONOutputs {
		page.command = output.Commands[0]
		shape, objectType := "An object", output.Type
		if objectType.Kind() == reflect.Slice {
			shape, objectType = "An array of objects", objectType.Elem()
		}
		fmt.Fprintf(&page, "\n## %s\n\n%s with these keys:\n\n| Key | Type | Description |\n|---|---|---|\n", strings.Join(output.Commands, ", "), shape)
		page.writeFields("", objectType)
	}
	return page.Bytes(), page.err
}

func (p *jsonPage) writeFields(prefix string, objectType reflect.Type) {
	for field := range objectType.Fields() {
		key, options, _ := strings.Cut(field.Tag.Get("json"), ",")
		jsonType, pathSuffix, elementType := describeType(field.Type)
		if key == "" && field.Anonymous {
			p.writeFields(prefix, elementType)
			continue
		}
		if key == "-" || !field.IsExported() {
			continue
		}
		if strings.Contains(options, "omit") {
			jsonType = strings.TrimSuffix(jsonType, " or null") + ", optional"
		}
		fmt.Fprintf(p, "| `%s` | %s | %s", prefix+key, jsonType, p.describeField(objectType, field))
		if firstUse := p.firstUses[elementType]; firstUse != "" {
			fmt.Fprintf(p, " The keys are those of %s. |\n", firstUse)
			continue
		}
		p.WriteString(" |\n")
		if elementType != nil {
			p.firstUses[elementType] = fmt.Sprintf("`%s` in `%s`", prefix+key+pathSuffix, p.command)
			p.writeFields(prefix+key+pathSuffix+".", elementType)
		}
	}
}

// describeType returns the JSON type of goType, and the struct type within it, if any, with the path to that struct.
func describeType(goType reflect.Type) (jsonType, pathSuffix string, structType reflect.Type) {
	if name := scalarJSONType[goType]; name != "" {
		return name, "", nil
	}
	switch goType.Kind() {
	case reflect.Pointer:
		jsonType, pathSuffix, structType = describeType(goType.Elem())
		return jsonType + " or null", pathSuffix, structType
	case reflect.Slice:
		jsonType, pathSuffix, structType = describeType(goType.Elem())
		return "array of " + jsonType + "s", "[]" + pathSuffix, structType
	case reflect.Map:
		jsonType, pathSuffix, structType = describeType(goType.Elem())
		return "object of " + jsonType + "s", ".*" + pathSuffix, structType
	case reflect.Struct:
		return "object", "", goType
	case reflect.String:
		if goType.Implements(reflect.TypeFor[json.Marshaler]()) {
			return "string or null", "", nil
		}
		return "string", "", nil
	case reflect.Interface:
		return "value", "", nil
	case reflect.Bool:
		return "boolean", "", nil
	default:
		return "number", "", nil
	}
}

// describeField returns the field's comment without its leading name, and with JSON keys in place of Go field names.
func (p *jsonPage) describeField(objectType reflect.Type, field reflect.StructField) string {
	name := objectType.PkgPath() + "." + objectType.Name() + "." + field.Name
	match := regexp.MustCompile(`^` + field.Name + `(?::| is| are)? (.+)`).FindStringSubmatch(p.comments[name])
	if match == nil {
		p.err = errors.Join(p.err, fmt.Errorf("%s needs a comment that starts with %q", name, field.Name))
		return ""
	}
	description := fieldName.ReplaceAllStringFunc(match[1], func(word string) string {
		other, _ := objectType.FieldByName(word)
		if key, _, _ := strings.Cut(other.Tag.Get("json"), ","); key != "" && key != "-" {
			return "`" + key + "`"
		}
		return word
	})
	if valueList.MatchString(description) {
		return "One of " + description
	}
	return strings.ToUpper(description[:1]) + strings.ReplaceAll(description[1:], "|", `\|`)
}

// readFieldComments returns the comment of each field of the struct types in internal/*, on one line.
func readFieldComments() (map[string]string, error) {
	comments := map[string]string{}
	paths, _ := filepath.Glob("internal/*/*.go") // The patterns are valid.
	nestedPaths, _ := filepath.Glob("internal/*/*/*.go")
	for _, path := range append(paths, nestedPaths...) {
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.ParseComments|parser.SkipObjectResolution)
		if err != nil {
			return nil, err
		}
		var typeName string
		for node := range ast.Preorder(file) {
			switch node := node.(type) {
			case *ast.TypeSpec:
				typeName = "drey/" + filepath.Dir(path) + "." + node.Name.Name
			case *ast.Field:
				if node.Tag != nil && len(node.Names) > 0 {
					comments[typeName+"."+node.Names[0].Name] = strings.Join(strings.Fields(node.Doc.Text()), " ")
				}
			}
		}
	}
	return comments, nil
}

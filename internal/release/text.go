package release

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"drey/internal/lazyregexp"
)

// DirVariable expands to the job file's directory. Unlike a value from the environment, it is not a secret.
const DirVariable = "DREY_DIR"

// Env returns the value of a variable, like os.LookupEnv.
type Env func(name string) (string, bool)

// Text is a string whose ${VAR} references are not expanded yet. It is safe to store and to show.
// $${ stands for a plain ${.
type Text string

// Literal returns the text that expands to exactly s.
func Literal(s string) Text { return Text(strings.ReplaceAll(s, "${", "$${")) }

// UnsetError names the variables that the environment lacks.
type UnsetError struct{ Names []string }

func (e *UnsetError) Error() string {
	if len(e.Names) == 1 {
		return fmt.Sprintf("${%s} is not set; export it and try again", e.Names[0])
	}
	return fmt.Sprintf("${%s} are not set; export them and try again", strings.Join(e.Names, "}, ${"))
}

var (
	errMalformedReference = errors.New("${ must be followed by a name and }, as in ${NAME} or ${NAME:-default}; write $${ for a plain ${")
	errNestedReference    = errors.New("the default in ${NAME:-default} cannot contain a variable; write its text")
	referencePattern      = lazyregexp.New(`^([A-Za-z_][\w.-]*)(:-[^}\n]*)?}`)
)

// IsVariableName reports whether ${name} is a reference without a default.
func IsVariableName(name string) bool {
	match := referencePattern().FindStringSubmatch(name + "}")
	return match != nil && match[1] == name
}

// Reference is one occurrence of ${NAME} or ${NAME:-default}.
type Reference struct {
	Name string
	// Line is set only in a script.
	Line         int
	defaultValue string
	hasDefault   bool
}

// UsesDefault reports whether the reference expands to its default if the variable has value, which is empty if it is not set.
func (r Reference) UsesDefault(value string) bool {
	return r.hasDefault && (value == "" || value == r.defaultValue)
}

// textSegment is plain text and the reference after it, if there is one.
type textSegment struct {
	literal string
	Reference
}

// parseSegments splits t at its references. With an error, it returns the segments before the malformed reference.
func (t Text) parseSegments() ([]textSegment, error) {
	var segments []textSegment
	for rest := string(t); ; {
		before, after, found := strings.Cut(rest, "${")
		if !found {
			return append(segments, textSegment{literal: rest}), nil
		}
		if strings.HasSuffix(before, "$") {
			segments, rest = append(segments, textSegment{literal: before + "{"}), after
			continue
		}
		match := referencePattern().FindStringSubmatch(after)
		if match == nil {
			return append(segments, textSegment{literal: before}), errMalformedReference
		}
		reference := Reference{Name: match[1]}
		if reference.defaultValue, reference.hasDefault = strings.CutPrefix(match[2], ":-"); strings.Contains(reference.defaultValue, "${") {
			return append(segments, textSegment{literal: before}), errNestedReference
		}
		segments, rest = append(segments, textSegment{before, reference}), after[len(match[0]):]
	}
}

// Expand replaces each variable by its value, which is not expanded in turn.
func (t Text) Expand(env Env) (string, error) {
	values := expander{env: env}
	expanded := values.expandText(t)
	return expanded, values.getError()
}

// Bind writes dir for ${DREY_DIR} into the text, and each default that applies in env. It returns the names of the
// variables that remain, which have no defaults.
func (t Text) Bind(env Env, dir string) (bound Text, remaining []string, err error) {
	segments, err := t.parseSegments()
	// Adjacent literals are escaped together, since a $ and a { may meet between them.
	var text, literal strings.Builder
	for _, segment := range segments {
		literal.WriteString(segment.literal)
		switch value, _ := env(segment.Name); {
		case segment.Name == "":
		case segment.Name == DirVariable:
			literal.WriteString(dir)
		case segment.UsesDefault(value):
			literal.WriteString(segment.defaultValue)
		case strings.HasSuffix(literal.String(), "$"):
			err = fmt.Errorf("the text before ${%s} ends with $; move that $ into the variable", segment.Name)
		default:
			text.WriteString(string(Literal(literal.String())) + "${" + segment.Name + "}")
			literal.Reset()
			remaining = append(remaining, segment.Name)
		}
	}
	return Text(text.String()) + Literal(literal.String()), remaining, err
}

// expander expands any number of texts, and collects the unset variables into one error.
type expander struct {
	env        Env
	unsetNames []string
	syntaxErr  error
}

func (e *expander) getValue(name string) string {
	value, ok := e.env(name)
	if !ok {
		e.unsetNames = append(e.unsetNames, name)
	}
	return value
}

func (e *expander) expandText(text Text) string {
	segments, err := text.parseSegments()
	if err != nil {
		e.syntaxErr = err
	}
	var expanded strings.Builder
	for _, segment := range segments {
		expanded.WriteString(segment.literal)
		if segment.Name == "" {
			continue
		}
		if value, _ := e.env(segment.Name); segment.UsesDefault(value) {
			expanded.WriteString(segment.defaultValue)
		} else {
			expanded.WriteString(e.getValue(segment.Name))
		}
	}
	return expanded.String()
}

func (e *expander) getError() error {
	if e.syntaxErr != nil || len(e.unsetNames) == 0 {
		return e.syntaxErr
	}
	slices.Sort(e.unsetNames)
	return &UnsetError{Names: slices.Compact(e.unsetNames)}
}

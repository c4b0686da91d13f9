package spec

import (
	"errors"
	"io/fs"
	"strings"
	"unicode/utf8"

	"drey/internal/lazyregexp"
	"drey/internal/release"
	"drey/internal/yamltree"
)

// maxEnvFileVariables bounds the time to export a file: the C library's setenv searches the whole environment on each call.
const maxEnvFileVariables = 10000

const lineEndPattern = `[ \t]*(?:#.*)?`

// envEntryPattern matches an empty line, a comment, or a name with a value in single, double or no quotes. The dotenv
// libraries silently cut a password at its # or $.
var envEntryPattern = lazyregexp.New(`^(?:[ \t]*(?:export[ \t]+)?([A-Za-z_][\w.-]*)[ \t]*=` +
	`(?:[ \t]*'([^']*)'` + lineEndPattern + `|[ \t]*"((?s:[^"\\]|\\.)*)"` + lineEndPattern + `|[ \t]*(?:[ \t]#.*)?|[ \t]*([^ \t\n'"].*?)(?:[ \t]+(?:#.*)?)?)` +
	`|` + lineEndPattern + `)\n`)

// ReadEnvFile reads a file of NAME=VALUE lines. Any error is an *Error, and quotes no value.
func ReadEnvFile(path string) (map[string]string, error) {
	content, err := readUpToLimit(path)
	var variables map[string]string
	switch {
	case errors.Is(err, fs.ErrNotExist):
		err = errors.New("the file does not exist; correct --env-file")
	case len(content) > maxFileSize:
		err = errors.New("the file is over the limit of 4 MB; split it, and repeat --env-file")
	case err == nil:
		variables, err = parseEnvFile(content)
	}
	return variables, wrapFileError(path, err)
}

func parseEnvFile(content []byte) (map[string]string, error) {
	text, err := release.DecodeText(content)
	if err == nil {
		err = yamltree.CheckSpaces([]byte(text))
	}
	if err != nil {
		return nil, err
	}
	unescaper := strings.NewReplacer(`\\`, `\`, `\"`, `"`, `\$`, `$`, `\n`, "\n")
	variables := map[string]string{}
	for rest, line := text+"\n", 1; rest != ""; {
		match := envEntryPattern().FindStringSubmatch(rest)
		if match == nil {
			return nil, newLineError(line, "this line is not NAME=VALUE; check the name, and that a value in quotes ends with its quote")
		}
		name, singleQuoted, doubleQuoted, unquoted := match[1], match[2], match[3], match[4]
		value := singleQuoted + unescaper.Replace(doubleQuoted) + unquoted
		switch {
		case !utf8.ValidString(value) || strings.ContainsRune(value, 0):
			return nil, newLineError(line, "the value of %s is not UTF-8; save the file as UTF-8 text", name)
		case strings.Contains(strings.ReplaceAll(doubleQuoted, `\$`, "")+unquoted, "${"):
			return nil, newLineError(line, "the value of %s contains ${, which is not expanded in this file; "+
				"write the variable's value, or use single quotes for a plain ${", name)
		case name != "":
			variables[name] = value
		}
		if len(variables) > maxEnvFileVariables {
			return nil, newLineError(line, "the file is over the limit of %d variables; keep only those that the jobs use", maxEnvFileVariables)
		}
		rest, line = rest[len(match[0]):], line+strings.Count(match[0], "\n")
	}
	return variables, nil
}

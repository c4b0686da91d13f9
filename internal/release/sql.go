package release

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"drey/internal/flink"
	"drey/internal/lazyregexp"
	"drey/internal/yamltree"
)

// MaxScriptSize is the limit on a SQL script.
const MaxScriptSize = 4 << 20

// Statement is one SQL statement, without comments or semicolon, and the line on which it starts.
type Statement struct {
	Text string
	Line int
	// File is the name of the statement's file, once a script of several files is expanded.
	File string
}

// FormatLocation returns the line, and the file if there are several.
func (s Statement) FormatLocation() string {
	line := strconv.Itoa(yamltree.GetLineInFile(s.Line))
	if s.File == "" {
		return line
	}
	return line + " of " + s.File
}

// Script is the SQL of one job, with its variables not yet expanded.
type Script struct {
	// Statements has the statement sets unwrapped, because all INSERTs form one job.
	Statements []Statement
	References []Reference
	// continuesSet has the index of each statement that is in the same statement set as the one before it.
	continuesSet map[int]bool
}

// scriptErrorf returns an error at a line of a script, or in the entire script if line is 0.
func scriptErrorf(line int, format string, args ...any) error {
	return &yamltree.Error{Line: line, Message: fmt.Sprintf(format, args...)}
}

// DecodeText converts a file with any byte-order mark and line endings to UTF-8 with line feeds.
func DecodeText(content []byte) (string, error) {
	text, _, err := transform.String(unicode.BOMOverride(transform.Nop), string(content))
	return strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text), err
}

// readStatements returns the statements of one file, up to any QUIT.
func readStatements(content []byte, firstLine int) ([]Statement, error) {
	if len(content) > MaxScriptSize {
		return nil, scriptErrorf(firstLine-1, "the script is over the limit of 4 MB; keep data in a file, not in VALUES")
	}
	text, err := DecodeText(content)
	if err != nil {
		return nil, err
	}
	statements, err := splitStatements(text, firstLine)
	if end := slices.IndexFunc(statements, func(s Statement) bool { return quitPattern().MatchString(s.Text) }); end >= 0 {
		statements = statements[:end]
	}
	return statements, err
}

// ParseScript splits the files of a script, and checks that they describe exactly one job. Flink validates the SQL
// syntax. Each file's lines have its yamltree.GetLineOffset.
func ParseScript(contents ...[]byte) (Script, error) {
	script, err := parseStatements(contents)
	if err != nil {
		return Script{}, err
	}
	return script, checkOneJob(script.Statements)
}

func parseStatements(contents [][]byte) (Script, error) {
	var statements []Statement
	for i, content := range contents {
		ofFile, err := readStatements(content, yamltree.GetLineOffset(i)+1)
		if err != nil {
			return Script{}, err
		}
		statements = append(statements, ofFile...)
	}
	script := Script{continuesSet: map[int]bool{}}
	if err := script.unwrapStatementSets(statements); err != nil {
		return Script{}, err
	}
	for _, statement := range script.Statements {
		if err := statement.checkText(); err != nil {
			return Script{}, err
		}
		if err := script.recordReferences(statement); err != nil {
			return Script{}, err
		}
	}
	return script, nil
}

// compilePrefixLazily returns a pattern for a statement's start. Most commands read no SQL, and never compile it.
func compilePrefixLazily(pattern string) func() *regexp.Regexp {
	return lazyregexp.New(`(?is)^(?:` + pattern + `)`)
}

var (
	statementSetPattern = compilePrefixLazily(`(?:EXECUTE\s+)?STATEMENT\s+SET\s+BEGIN\b|BEGIN\s+STATEMENT\s+SET$`)
	// explainedSetPattern opens a statement set that is not executed.
	explainedSetPattern  = compilePrefixLazily(`(?:EXPLAIN|COMPILE)\b.*\bSTATEMENT\s+SET\s+BEGIN\b`)
	quitPattern          = compilePrefixLazily(`(?:QUIT|EXIT)$`)
	insertPattern        = compilePrefixLazily(`(?:EXECUTE\s+)?INSERT\b`)
	createTableAsPattern = compilePrefixLazily(`(?:CREATE|REPLACE|CREATE\s+OR\s+REPLACE)\s+TABLE\b.*[^\w.]AS\b`)
	setKeyPattern        = compilePrefixLazily(`SET\b\s*'?\s*([^\s=']+)`)
)

func (s *Script) unwrapStatementSets(statements []Statement) error {
	setLine := 0 // where the open set starts
	setIndex, isExecuted := 0, true
	for _, statement := range statements {
		if start := statementSetPattern().FindString(statement.Text); start != "" && setLine == 0 {
			setLine, setIndex, statement = statement.Line, len(s.Statements), statement.trimPrefix(len(start))
		}
		switch {
		case statement.Text == "":
		case strings.EqualFold(statement.Text, "END"):
			if setLine == 0 {
				return scriptErrorf(statement.Line, "END closes no statement set; remove it")
			}
			setLine, isExecuted = 0, true
		case setLine != 0 && !insertPattern().MatchString(statement.Text):
			return scriptErrorf(statement.Line, "the statement set from line %d takes only INSERTs; close it with END;", yamltree.GetLineInFile(setLine))
		case isExecuted:
			s.continuesSet[len(s.Statements)] = setLine != 0 && len(s.Statements) > setIndex
			s.Statements = append(s.Statements, statement)
			if explainedSetPattern().MatchString(statement.getTopLevelText()) {
				setLine, isExecuted = statement.Line, false
			}
		}
	}
	if setLine != 0 {
		return scriptErrorf(setLine, "the statement set that starts here is never closed; end each INSERT with ; and add END;")
	}
	return nil
}

func (s Statement) checkText() error {
	if !utf8.ValidString(s.Text) || strings.ContainsRune(s.Text, 0) {
		return scriptErrorf(s.Line, "this statement is not UTF-8; save the file as UTF-8 text")
	}
	if match := setKeyPattern().FindStringSubmatch(s.Text); match != nil && flink.IsReserved(match[1]) {
		return scriptErrorf(s.Line, "drey manages %s; remove this SET", match[1])
	}
	return nil
}

func (s *Script) recordReferences(statement Statement) error {
	segments, err := Text(statement.Text).parseSegments()
	line := statement.Line
	for _, segment := range segments {
		line += strings.Count(segment.literal, "\n")
		if segment.Line = line; segment.Name != "" {
			s.References = append(s.References, segment.Reference)
		}
	}
	if err != nil {
		return scriptErrorf(line, "%v", err)
	}
	return nil
}

func checkOneJob(statements []Statement) error {
	isInsert := func(s Statement) bool { return insertPattern().MatchString(s.Text) }
	hasJob := slices.ContainsFunc(statements, isInsert)
	for _, statement := range statements {
		if isInsert(statement) || !createTableAsPattern().MatchString(statement.getTopLevelText()) {
			continue
		}
		if hasJob {
			return scriptErrorf(statement.Line, "CREATE TABLE AS starts a Flink job of its own, and the script has "+
				"another; write it as CREATE TABLE and INSERT INTO")
		}
		hasJob = true
	}
	if !hasJob {
		for _, statement := range statements {
			if err := statement.checkSupported(); err != nil {
				return err
			}
		}
		return scriptErrorf(0, "the script has no INSERT, so there is no job to run; add one, or end the statement before it with ;")
	}
	return nil
}

// expandVariables substitutes the variables. It escapes a value that is inside quotes.
func (s Script) expandVariables(getValue func(Reference) string) []Statement {
	statements := slices.Clone(s.Statements)
	for i, statement := range statements {
		segments, _ := Text(statement.Text).parseSegments() // ParseScript has checked them.
		var text strings.Builder
		var openQuote byte
		for _, segment := range segments {
			literal, value := segment.literal, ""
			if segment.Name != "" {
				value = getValue(segment.Reference)
			}
			// A default is part of the script, so it is escaped already.
			if segment.hasDefault && value == "" {
				literal += segment.defaultValue
			}
			openQuote = getOpenQuote(openQuote, literal)
			text.WriteString(literal + escapeQuote(value, openQuote))
		}
		statements[i].Text = text.String()
	}
	return statements
}

func escapeQuote(value string, quote byte) string {
	if quote == 0 {
		return value
	}
	return strings.ReplaceAll(value, string(quote), string(quote)+string(quote))
}

package release

import (
	"strings"
	"unicode"
)

// splitStatements splits a script at its semicolons. Comments become whitespace, which preserves the line numbers.
func splitStatements(script string, firstLine int) ([]Statement, error) {
	var (
		statements      []Statement
		text            strings.Builder
		line, startLine = firstLine, firstLine
		hintLine        int // where the open hint starts
	)
	flushStatement := func() {
		if statement := (Statement{Text: text.String(), Line: startLine}).trimPrefix(0); statement.Text != "" {
			statements = append(statements, statement)
		}
		text.Reset()
		startLine = line
	}
	for offset := 0; offset < len(script); {
		token, kind := readToken(script, offset)
		switch {
		case token == "":
			return nil, scriptErrorf(line, "the %s that starts here is never closed", kind)
		case kind == commentToken:
			text.WriteString(" " + strings.Repeat("\n", strings.Count(token, "\n")))
		case token == ";" && hintLine == 0:
			flushStatement()
		case token == "/*+":
			hintLine = line
			text.WriteString(token)
		case token == "*/":
			hintLine = 0
			text.WriteString(token)
		default:
			text.WriteString(token)
		}
		offset, line = offset+len(token), line+strings.Count(token, "\n")
	}
	if hintLine != 0 {
		return nil, scriptErrorf(hintLine, "the hint that starts here is never closed")
	}
	flushStatement()
	return statements, nil
}

// SQL that was copied from a web page has no-break spaces, which Flink's parser rejects.
const noBreakSpace = "\u00a0"

type tokenKind string

const (
	codeToken       tokenKind = "code"
	commentToken    tokenKind = "comment"
	stringToken     tokenKind = "string"
	identifierToken tokenKind = "quoted name"
)

// readToken returns the token at an offset, or "" if it does not end. A doubled quote reads as two tokens.
func readToken(script string, offset int) (string, tokenKind) {
	rest := script[offset:]
	readThrough := func(opening int, closing string) string {
		if end := strings.Index(rest[opening:], closing); end >= 0 {
			return rest[:opening+end+len(closing)]
		}
		return ""
	}
	// SET takes a URL without quotes, whose slashes start no comment.
	inURL := offset > 0 && (script[offset-1] == ':' || script[offset-1] == '/')
	switch {
	case rest[0] == '\'':
		return readThrough(1, "'"), stringToken
	case isQuote(rest[0]):
		return readThrough(1, rest[:1]), identifierToken
	case strings.HasPrefix(rest, "--"), strings.HasPrefix(rest, "//") && !inURL:
		token, _, _ := strings.Cut(rest, "\n")
		return token, commentToken
	case strings.HasPrefix(rest, noBreakSpace):
		return noBreakSpace, commentToken
	case strings.HasPrefix(rest, "/*+"):
		return "/*+", codeToken
	case strings.HasPrefix(rest, "/*"):
		return readThrough(2, "*/"), commentToken
	case strings.HasPrefix(rest, "*/") && !strings.HasPrefix(rest, "*/*"):
		return "*/", codeToken
	}
	return rest[:1], codeToken
}

func isQuote(c byte) bool { return c == '\'' || c == '`' || c == '"' }

// getOpenQuote returns the quote that is open after a text without comments, given the one open before it. 0 is none.
func getOpenQuote(openQuote byte, text string) byte {
	for _, c := range []byte(text) {
		if c == openQuote {
			openQuote = 0
		} else if openQuote == 0 && isQuote(c) {
			openQuote = c
		}
	}
	return openQuote
}

// trimPrefix returns the statement from offset on, without surrounding whitespace.
func (s Statement) trimPrefix(offset int) Statement {
	rest := strings.TrimLeftFunc(s.Text[offset:], unicode.IsSpace)
	skipped := s.Text[:len(s.Text)-len(rest)]
	return Statement{Text: strings.TrimSpace(rest), Line: s.Line + strings.Count(skipped, "\n")}
}

// getTopLevelText returns the statement without its quoted and parenthesized parts.
func (s Statement) getTopLevelText() string {
	var text strings.Builder
	openQuote, depth := byte(0), 0
	for i, c := range []byte(s.Text) {
		switch openQuote = getOpenQuote(openQuote, s.Text[i:i+1]); {
		case openQuote != 0:
		case c == '(':
			depth++
		case c == ')':
			depth--
			text.WriteByte(' ')
		case depth == 0:
			text.WriteByte(c)
		}
	}
	return text.String()
}

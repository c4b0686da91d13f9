package hadoop

import (
	"bytes"
	"cmp"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"drey/internal/lazyregexp"
)

// The limits on one site file together with all that it includes.
const (
	maxBytes    = 8 << 20
	maxIncludes = 100
	maxDepth    = 1000
)

type property struct {
	value string
	final bool
}

type properties map[string]property

// siteReader reads one site file and all that it includes.
type siteReader struct {
	properties
	byteCount, includeCount int
}

func (p properties) readSiteFile(path string) error {
	if err := (&siteReader{properties: p}).readFile(path); err != nil {
		// Not wrapped: a missing configuration file must not match fs.ErrNotExist, which means missing state.
		return errors.New("read Hadoop's configuration: " + err.Error())
	}
	return nil
}

func (r *siteReader) countBytes(size int) error {
	if r.byteCount += size; r.byteCount > maxBytes {
		return fmt.Errorf("the configuration is larger than %d MB, with its includes and entities; "+
			"point HADOOP_CONF_DIR at a copy with only a client's settings", maxBytes>>20)
	}
	return nil
}

func (r *siteReader) readFile(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), maxBytes+1))
	if err != nil {
		return err
	}
	if err := r.countBytes(len(text)); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	d := document{siteReader: r, path: path, source: text, decoder: xml.NewDecoder(bytes.NewReader(text))}
	d.decoder.CharsetReader = newCharsetReader
	return d.readTokens()
}

func newCharsetReader(charset string, input io.Reader) (io.Reader, error) {
	if strings.HasPrefix(strings.ToUpper(charset), "UTF-16") {
		return input, nil // readFile has already decoded it by its byte-order mark.
	}
	encoding, err := htmlindex.Get(charset)
	if err != nil {
		return nil, errors.New("save the file as UTF-8")
	}
	return encoding.NewDecoder().Reader(input), nil
}

// document is one file. As in Hadoop it is read as a stream, and a property counts at any depth.
type document struct {
	*siteReader
	path    string
	source  []byte
	decoder *xml.Decoder

	depth   int
	hasRoot bool
	// text is the character data since the last start tag.
	text []byte
	// fields are those of the open property, from its attributes or its children.
	fields propertyFields
	// includeDepth is the depth of an open include whose file exists, so that its fallback is skipped.
	includeDepth int
	// missingInclude is the missing file of an open include that has no fallback so far.
	missingInclude string
}

type propertyFields struct{ name, value, final string }

func (p *propertyFields) setField(field, text string) {
	switch field {
	case "name":
		p.name = strings.TrimSpace(text)
	case "value":
		p.value = text
	case "final":
		p.final = text
	}
}

func (d *document) readTokens() error {
	for {
		token, err := d.decoder.Token()
		switch token := token.(type) {
		case nil:
			return d.handleEndOfInput(err)
		case xml.Directive:
			err = d.declareEntities(token)
		case xml.StartElement:
			err = d.handleStartElement(token)
		case xml.CharData:
			d.text = append(d.text, token...)
		case xml.EndElement:
			err = d.handleEndElement(token.Name.Local)
		}
		if err != nil {
			return err
		}
	}
}

func (d *document) errorAtLine(format string, args ...any) error {
	line, _ := d.decoder.InputPos()
	return fmt.Errorf("%s, line %d: %s", d.path, line, fmt.Sprintf(format, args...))
}

func (d *document) handleEndOfInput(err error) error {
	syntaxErr, isSyntax := errors.AsType[*xml.SyntaxError](err)
	switch {
	case errors.Is(err, io.EOF) && d.hasRoot:
		return nil
	case errors.Is(err, io.EOF):
		return d.errorAtLine("the file has no element; write <configuration/> for no settings")
	case !isSyntax:
		return d.errorAtLine("%v", err)
	case strings.Contains(syntaxErr.Msg, "entity"):
		return d.errorAtLine("%s; write &amp; for a plain &. An entity may contain only plain text; for a file, use xi:include", syntaxErr.Msg)
	case strings.Contains(syntaxErr.Msg, "UTF-8"), strings.Contains(syntaxErr.Msg, "U+0000"):
		return d.errorAtLine("this is not UTF-8; save the file as UTF-8 text")
	}
	return d.errorAtLine("not well-formed XML: %s", syntaxErr.Msg)
}

func (d *document) handleStartElement(e xml.StartElement) error {
	if d.depth == 0 && d.hasRoot {
		return d.errorAtLine("<%s> comes after the end of the configuration; move it before </configuration>", e.Name.Local)
	}
	if d.depth++; d.depth > maxDepth {
		return d.errorAtLine("elements are nested more than %d deep; close each one", maxDepth)
	}
	d.hasRoot, d.text = true, d.text[:0]
	switch name := e.Name.Local; {
	case d.includeDepth > 0:
	case name == "property":
		d.fields = propertyFields{}
		for _, attribute := range e.Attr {
			d.fields.setField(attribute.Name.Local, attribute.Value)
		}
	case name == "fallback":
		d.missingInclude = ""
	case name == "include":
		for _, attribute := range e.Attr {
			if attribute.Name.Local == "href" {
				return d.includeFile(attribute.Value)
			}
		}
		return d.errorAtLine("the include names no file; give it an href")
	}
	return nil
}

func (d *document) handleEndElement(name string) error {
	switch d.depth--; {
	case d.includeDepth > d.depth:
		d.includeDepth = 0
	case d.includeDepth > 0:
	case name == "include" && d.missingInclude != "":
		return d.errorAtLine("it includes %s, which is not a file on this machine", d.missingInclude)
	case name == "property":
		if old := d.properties[d.fields.name]; !old.final {
			d.properties[d.fields.name] = property{cmp.Or(d.fields.value, old.value), d.fields.final == "true"}
		}
	default:
		d.fields.setField(name, string(d.text))
	}
	d.text = d.text[:0]
	return nil
}

func (d *document) includeFile(href string) error {
	if d.includeCount++; d.includeCount > maxIncludes {
		return d.errorAtLine("more than %d includes; does a file include itself?", maxIncludes)
	}
	path := href
	if address, err := url.Parse(href); err == nil && address.Scheme == "file" {
		path = cmp.Or(address.Path, address.Opaque)
	}
	if !filepath.IsAbs(path) {
		path = filepath.Join(filepath.Dir(d.path), path)
	}
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		d.missingInclude = href
		return nil
	}
	d.includeDepth = d.depth
	return d.readFile(path)
}

var plainEntity = lazyregexp.New(`<!ENTITY\s+([\w.-]+)\s+(?:"([^"<&]*)"|'([^'<&]*)')`)

// declareEntities declares a DOCTYPE's plain-text entities, and counts their expansions against maxBytes.
func (d *document) declareEntities(doctype []byte) error {
	if d.decoder.Entity != nil {
		return nil
	}
	d.decoder.Entity = map[string]string{}
	for _, match := range plainEntity().FindAllSubmatch(doctype, -1) {
		if _, declared := d.decoder.Entity[string(match[1])]; !declared {
			d.decoder.Entity[string(match[1])] = string(match[2]) + string(match[3])
		}
	}
	for reference := range bytes.SplitSeq(d.source, []byte("&")) {
		name, _, _ := bytes.Cut(reference, []byte(";"))
		if err := d.countBytes(len(d.decoder.Entity[string(name)])); err != nil {
			return d.errorAtLine("%v", err)
		}
	}
	return nil
}

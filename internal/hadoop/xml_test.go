package hadoop

import (
	"net/url"
	"strings"
	"testing"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
)

func TestSiteFilesReadTheSameHoweverTheyAreSaved(t *testing.T) {
	const expected = "/données d'été"
	clean := strings.ReplaceAll(formatSiteFile("key", expected), "><", ">\n<")
	saved := func(charset string, as encoding.Encoding) string {
		text, err := as.NewEncoder().String(`<?xml version="1.0" encoding="` + charset + `"?>` + clean)
		if err != nil {
			t.Fatal(err)
		}
		return text
	}
	other := writeConfigDirectory(t, texts{"a b.xml": clean}) + "/a b.xml"
	including := func(href string) string {
		return `<configuration><xi:include href="` + href + `"><xi:fallback>` + formatSiteFile("key", "fallback") + `</xi:fallback></xi:include></configuration>`
	}
	for name, text := range (texts{
		"CRLF and a byte-order mark": "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n\r\n"),
		"CR":                         strings.ReplaceAll(clean, "\n", "\r"),
		"UTF-16":                     saved("UTF-16", unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)),
		"UTF-16 declared as UTF-8":   saved("UTF-8", unicode.UTF16(unicode.BigEndian, unicode.UseBOM)),
		"Windows-1252":               saved("windows-1252", charmap.Windows1252),
		"UTF8":                       saved("UTF8", unicode.UTF8),
		"comments":                   "<!-- é -->" + formatSiteFile("k<!-- -->ey", "/données<!-- old --> d'été") + "\n<!-- end -->\n",
		"character references":       formatSiteFile("key", "/donn&#233;es d&apos;&#xe9;té"),
		"entities":                   `<!DOCTYPE configuration [<!ENTITY dir "/données"> <!ENTITY dir 'late'>]>` + formatSiteFile("key", "&dir; d'été"),
		"a group":                    "<configuration><group>" + clean + "</group></configuration>",
		"the deepest nesting":        strings.Repeat("<a>", maxDepth-3) + clean + strings.Repeat("</a>", maxDepth-3),
		"an included path":           including(other),
		"an included URL":            including((&url.URL{Scheme: "file", Path: other}).String()),
		"the most includes":          "<configuration>" + strings.Repeat(`<include href="`+other+`"/>`, maxIncludes) + "</configuration>",
	}) {
		t.Run(name, func(t *testing.T) {
			assertValues(t, loadSiteFiles(t, texts{"core-site.xml": text}), texts{"key": expected})
		})
	}
}

func TestSiteFileErrorsHaveTheirLineAndCause(t *testing.T) {
	for text, expected := range (texts{
		"":                                 "line 1: the file has no element",
		formatSiteFile() + "\n<property/>": "line 2: <property> comes after the end",
		"\n" + formatSiteFile("key", "a?b=1&c=2"): "line 2: invalid character entity &c (no semicolon); write &amp;",
		"\n" + formatSiteFile("key", "\xe9t\xe9"): "line 2: this is not UTF-8",
		"<configuration>\n<property>":             "line 2: not well-formed XML",
		"<include/>":                              "give it an href",
		`<?xml version="1.0" encoding="ours"?>`:   "save the file as UTF-8",
		strings.Repeat("<a>", maxDepth+1):         "nested more than 1000 deep",

		`<!DOCTYPE c [<!ENTITY more SYSTEM "more.xml">]><configuration>&more;</configuration>`:                                  "use xi:include",
		`<!DOCTYPE c [<!ENTITY a "a"><!ENTITY b "&a;&a;">]>` + formatSiteFile("key", "&b;"):                                     "only plain text",
		`<!DOCTYPE c [<!ENTITY a "` + strings.Repeat("a", 1<<16) + `">]>` + formatSiteFile("key", strings.Repeat("&a;", 1<<16)): "larger than 8 MB",
	}) {
		_, err := loadEnv(texts{"HADOOP_CONF_DIR": writeConfigDirectory(t, texts{"core-site.xml": text})})
		if err == nil || !strings.Contains(err.Error(), expected) || !strings.Contains(err.Error(), "core-site.xml") {
			t.Errorf("%.60q: got %v, expected the file and %q", text, err, expected)
		}
	}
}

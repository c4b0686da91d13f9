package hadoop

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

type texts = map[string]string

// formatSiteFile formats pairs of name and value as a site file.
func formatSiteFile(pairs ...string) string {
	text := "<configuration>"
	for pair := range slices.Chunk(pairs, 2) {
		text += fmt.Sprintf("<property><name>%s</name><value>%s</value></property>", pair[0], pair[1])
	}
	return text + "</configuration>"
}

func writeConfigDirectory(t *testing.T, files texts) string {
	dir := filepath.Join(t.TempDir(), "conf é")
	for name, text := range files {
		path := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func loadEnv(env texts) (*Config, error) {
	return Load(func(name string) (string, bool) { value, ok := env[name]; return value, ok })
}

func loadSiteFiles(t *testing.T, files texts) *Config {
	t.Helper()
	conf, err := loadEnv(texts{"HADOOP_CONF_DIR": writeConfigDirectory(t, files), "HADOOP_USER_NAME": "owner", "SET": "set", "EMPTY": ""})
	if err != nil {
		t.Fatal(err)
	}
	return conf
}

func assertValues(t *testing.T, conf *Config, expected texts) {
	t.Helper()
	for key, value := range expected {
		if actual := conf.Get(key); actual != value {
			t.Errorf("%s = %q, expected %q", key, actual, value)
		}
	}
}

func TestVariables(t *testing.T) {
	for value, expected := range (texts{
		"${a}-${b}":                        "1-1x",
		"${name${a}}":                      "nested",
		"${env.SET}":                       "set",
		"${env.EMPTY:-d}${env.EMPTY-e}":    "d",
		"${env.UNSET:-d}${env.UNSET-e}":    "de",
		"${unset}${a}":                     "${unset}${a}",
		"${key}":                           "${key}",
		"$HOME {a}":                        "$HOME {a}",
		"${yarn.resourcemanager.hostname}": "0.0.0.0",
	}) {
		conf := loadSiteFiles(t, texts{"core-site.xml": formatSiteFile("key", value, "a", "1", "b", "${a}x", "name1", "nested")})
		assertValues(t, conf, texts{"key": expected})
	}
	if actual := loadSiteFiles(t, texts{"core-site.xml": formatSiteFile("key", "${key}${key}")}).Get("key"); len(actual) > 200 {
		t.Errorf("a value that doubles itself grew to %d bytes", len(actual))
	}
}

func TestSiteFilesWithCommentsIncludesAndFinalProperties(t *testing.T) {
	core := "\ufeff" + strings.ReplaceAll(`<?xml version="1.0" encoding="UTF-8"?>
<?xml-stylesheet type="text/xsl" href="configuration.xsl"?>
<configuration xmlns:xi="http://www.w3.org/2001/XInclude">
  <!-- <property><name>commented</name><value>1</value></property> -->
  <property>
    <name> spaced </name>
    <value>
      a &amp; <![CDATA[<b>]]>
    </value>
    <description>Some <b>words</b></description>
  </property>
  <property><name>fixed</name><value>core</value><final>true</final></property>
  <property name="loose" value="core"/>
  <xi:include href="more/included.xml"/>
  <xi:include href="absent.xml"><xi:fallback><property name="fallback" value="yes"/></xi:fallback></xi:include>
</configuration>`, "\n", "\r\n")
	assertValues(t, loadSiteFiles(t, texts{
		"core-site.xml":     core,
		"more/included.xml": `<configuration><include href="latin.xml"/></configuration>`,
		"more/latin.xml":    `<?xml version="1.0" encoding="ISO-8859-1"?>` + formatSiteFile("latin", "\xe9"),
		"hdfs-site.xml":     formatSiteFile("fixed", "hdfs", "loose", "hdfs", "latin", ""),
	}), texts{"commented": "", "spaced": "a & <b>", "fixed": "core", "loose": "hdfs", "latin": "é", "fallback": "yes"})
}

func TestEachFileComesFromItsOwnDirectoryFirst(t *testing.T) {
	conf, err := loadEnv(texts{
		"HADOOP_CONF_DIR": writeConfigDirectory(t, texts{"core-site.xml": formatSiteFile("core", "h"), "yarn-site.xml": formatSiteFile("yarn", "h")}),
		"YARN_CONF_DIR":   writeConfigDirectory(t, texts{"core-site.xml": formatSiteFile("core", "y"), "hdfs-site.xml": formatSiteFile("hdfs", "y"), "yarn-site.xml": formatSiteFile("yarn", "y")}),
	})
	if err != nil {
		t.Fatal(err)
	}
	assertValues(t, conf, texts{"core": "h", "hdfs": "y", "yarn": "y"})
}

func TestBadFilesAreNamed(t *testing.T) {
	for expected, text := range (texts{
		"line 2":           "<configuration>\n<property></configuration>",
		"include itself":   `<include href="core-site.xml"/>`,
		"includes gone.xm": `<include href="gone.xml"/>`,
		"larger than 8 MB": strings.Repeat(" ", maxBytes+1),
	}) {
		_, err := loadEnv(texts{"HADOOP_CONF_DIR": writeConfigDirectory(t, texts{"core-site.xml": text})})
		if err == nil || !strings.Contains(err.Error(), expected) || !strings.Contains(err.Error(), "core-site.xml") || errors.Is(err, fs.ErrNotExist) {
			t.Errorf("got %v, expected an error with the file and %q", err, expected)
		}
	}
	if _, err := loadEnv(texts{"YARN_CONF_DIR": t.TempDir() + "/absent"}); err == nil || !strings.Contains(err.Error(), "YARN_CONF_DIR") {
		t.Errorf("got %v, expected an error that names the variable", err)
	}
}

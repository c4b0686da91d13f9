package flink

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// Config is a flat Flink configuration.
type Config map[string]string

// The names of Flink's configuration file.
const (
	legacyConfigFile = "flink-conf.yaml"
	yamlConfigFile   = "config.yaml"
)

// MarshalFile returns the name and the content of the configuration file for a Flink version.
func (c Config) MarshalFile(v Version) (name string, content []byte, err error) {
	keys := slices.Sorted(maps.Keys(c))
	if v.AtLeast("1.19") {
		for _, key := range keys {
			// Go's escapes are a subset of YAML's.
			content = fmt.Appendf(content, "%s: %s\n", strconv.QuoteToASCII(key), strconv.QuoteToASCII(c[key]))
		}
		return yamlConfigFile, content, nil
	}
	for _, key := range keys {
		if strings.ContainsAny(key+c[key], "#\r\n") || strings.Contains(key, ": ") {
			return "", nil, fmt.Errorf("Flink %s cannot read the setting %q, because %s has no way to write '#' or a "+
				"line break; change the value, or use Flink 1.19 or later", v, key, legacyConfigFile)
		}
		content = fmt.Appendf(content, "%s: %s\n", key, c[key])
	}
	return legacyConfigFile, content, nil
}

// FormatList joins items into one value, in the list syntax that every Flink version reads.
func FormatList(items ...string) string {
	formatted := slices.Clone(items)
	for i, item := range items {
		if item == "" || strings.ContainsAny(item, " \t\r\n;'\"[]{}#$") || item == "-" {
			formatted[i] = "'" + strings.ReplaceAll(item, "'", "''") + "'"
		}
	}
	return strings.Join(formatted, ";")
}

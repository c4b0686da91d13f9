package flink

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"drey/internal/yamltree"
)

const maxConfigSize = 4 << 20

// ReadConfigDir reads a configuration directory as Flink does: flink-conf.yaml if it exists, else config.yaml.
// With neither, the error matches fs.ErrNotExist.
func ReadConfigDir(dir string) (Config, error) {
	config, err := readConfig(filepath.Join(dir, legacyConfigFile), parseLegacy)
	if errors.Is(err, fs.ErrNotExist) {
		config, err = readConfig(filepath.Join(dir, yamlConfigFile), parseYAML)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s or %s in %s: %w", yamlConfigFile, legacyConfigFile, dir, fs.ErrNotExist)
	}
	return config, err
}

func readConfig(path string, parse func([]byte) (Config, error)) (Config, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if info.Size() > maxConfigSize {
		return nil, fmt.Errorf("%s is over the limit of 4 MB for a Flink configuration", path)
	}
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	config, err := parse(content)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return config, nil
}

// parseLegacy reads flink-conf.yaml, which is not YAML: '#' always starts a comment, quotes and indentation have no
// meaning, a line without ": " is skipped, and the last of a repeated key wins.
func parseLegacy(content []byte) (Config, error) {
	text, _, err := transform.String(unicode.BOMOverride(transform.Nop), string(content))
	if err != nil {
		return nil, err
	}
	if err := yamltree.CheckSpaces([]byte(text)); err != nil {
		return nil, err
	}
	config := Config{}
	for i, line := range strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text), "\n") {
		line, _, _ = strings.Cut(line, "#")
		if !utf8.ValidString(line) || strings.ContainsRune(line, 0) {
			return nil, fmt.Errorf("line %d is not UTF-8; save the file as UTF-8 text", i+1)
		}
		key, value, _ := strings.Cut(line, ": ")
		if key, value = strings.TrimSpace(key), strings.TrimSpace(value); key != "" && value != "" {
			config[key] = value
		}
	}
	return config, nil
}

func parseYAML(content []byte) (Config, error) {
	root, err := yamltree.Parse(content)
	if err != nil {
		return nil, err
	}
	settings, err := FlattenSettings(root)
	config := make(Config, len(settings))
	for _, setting := range settings {
		if !setting.IsNull {
			config[setting.Key] = setting.Value
		}
	}
	return config, err
}

// ListLogConfigFiles returns the names of the log4j and logback files in a configuration directory, sorted.
func ListLogConfigFiles(dir string) ([]string, error) {
	entries, err := os.ReadDir(dir)
	var names []string
	for _, entry := range entries {
		if name := entry.Name(); !entry.IsDir() && (strings.HasPrefix(name, "log4j") || strings.HasPrefix(name, "logback")) {
			names = append(names, name)
		}
	}
	return names, err
}

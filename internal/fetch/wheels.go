package fetch

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"

	"drey/internal/lazyregexp"
	"drey/internal/release"
)

// WheelTarget describes the interpreter that wheels must run on.
type WheelTarget struct {
	PythonVersion string
	// IsLinux selects wheels for any Linux with glibc 2.28 instead of this machine's.
	IsLinux bool
}

var (
	// The interpreter has PyFlink and its dependencies, which are not all published as wheels.
	pyFlinkRequirement = lazyregexp.New(`(?im)^\s*apache[-_.]flink(?:[-_.]libraries)?\s*(?:[=<>~!;#].*(?:\n\s*--hash.*)*)?$`)
	localRequirement   = lazyregexp.New(`(?m)^\s*(?:-[rce]|--(?:requirement|constraint|editable)|[./]|[\w.+-]+(?:/|\.whl\b)|(?:[^#\n]*@\s*)?file:).*`)
)

func (t WheelTarget) listPlatformFlags() (flags []string) {
	if !t.IsLinux {
		return nil
	}
	architecture := "x86_64"
	if runtime.GOOS == "linux" && runtime.GOARCH == "arm64" {
		architecture = "aarch64"
	}
	for glibcMinor := 28; glibcMinor >= 5; glibcMinor-- {
		flags = append(flags, fmt.Sprintf("--platform=manylinux_2_%d_%s", glibcMinor, architecture))
	}
	return append(flags, "--platform=manylinux2014_"+architecture)
}

// FetchWheels returns the wheels of a requirements file and of their dependencies. It runs pip, which reads the user's pip.conf.
func (f *Fetcher) FetchWheels(ctx context.Context, requirements []byte, target WheelTarget) ([]File, error) {
	text, err := release.DecodeText(requirements)
	if err != nil {
		return nil, err
	}
	if line := localRequirement().FindString(text); line != "" {
		return nil, fmt.Errorf("%q refers to another file, whose changes drey would miss; list its packages here, or the file under modules", strings.TrimSpace(line))
	}
	text = pyFlinkRequirement().ReplaceAllString(text, "")
	return f.fetchOnce(fmt.Sprint(target, text), func(directory cache, cached cacheEntry) (cacheEntry, error) {
		if cached.Version != "" {
			return cached, nil
		}
		f.Report("downloading the requirements for Python " + target.PythonVersion + " with pip")
		files, err := downloadWheels(ctx, directory, text, target)
		return cacheEntry{Version: "released", Files: files}, err
	})
}

func downloadWheels(ctx context.Context, directory cache, requirements string, target WheelTarget) (files []File, err error) {
	downloads, err := os.MkdirTemp("", "drey-pip-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(downloads)
	if err := os.WriteFile(filepath.Join(downloads, "requirements.txt"), []byte(requirements), 0o600); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, downloadTimeout)
	defer cancel()
	pip := exec.CommandContext(ctx, "python3", append([]string{
		"-m", "pip", "download", "--quiet", "--no-input", "--disable-pip-version-check", "--only-binary=:all:",
		"--python-version=" + target.PythonVersion, "--dest=" + downloads, "--requirement=" + filepath.Join(downloads, "requirements.txt"),
	}, target.listPlatformFlags()...)...)
	if output, err := pip.CombinedOutput(); err != nil {
		lines := strings.Split(strings.TrimSpace(string(output)), "\n")
		return nil, errors.Join(context.Cause(ctx), fmt.Errorf("pip fails (%w):\n%s\nCheck the names, the versions and pip's index. For a package "+
			"without a wheel, build one and list it under modules", err, urlUserInfo().ReplaceAllString(strings.Join(lines[max(0, len(lines)-4):], "\n"), "://")))
	}
	entries, err := os.ReadDir(downloads)
	for _, entry := range entries {
		if filepath.Ext(entry.Name()) != ".whl" {
			continue
		}
		file, err := directory.copyFile(entry.Name(), filepath.Join(downloads, entry.Name()))
		if err != nil {
			return nil, err
		}
		files = append(files, file)
	}
	return files, err
}

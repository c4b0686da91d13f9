package fetch

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"drey/internal/lazyregexp"
)

const listGoal = "org.apache.maven.plugins:maven-dependency-plugin:3.11.0:list"

var (
	listedDependency = lazyregexp.New(`(?m)^\s+([^:\s]+):([^:\s]+):([^:\s]+):(?:([^:\s]+):)?([^:\s]+):(?:compile|runtime):(/.*?)(?: \(optional\))?(?: -- module .*)?$`)
	downloadedJar    = lazyregexp.New(`Downloaded from \S+ \S+/(\S+\.jar \(.*\))$`)
	urlUserInfo      = lazyregexp.New(`://[^/@\s]+@`)
)

// FetchClassPath returns roots and their dependencies in the order of Maven's class path, without what Flink provides.
func (f *Fetcher) FetchClassPath(ctx context.Context, roots []Coordinates) ([]File, error) {
	return f.fetchWithMaven(ctx, roots, listProvidedArtifacts())
}

// FetchArtifact returns one file without its dependencies.
func (f *Fetcher) FetchArtifact(ctx context.Context, coordinates Coordinates) (File, error) {
	files, err := f.fetchWithMaven(ctx, []Coordinates{coordinates}, []Coordinates{{Group: "*", Artifact: "*"}})
	if err != nil {
		return File{}, err
	}
	return files[0], nil
}

func (f *Fetcher) fetchWithMaven(ctx context.Context, roots, exclusions []Coordinates) ([]File, error) {
	pom, err := formatPOM(roots, exclusions)
	if err != nil {
		return nil, err
	}
	return f.fetchOnce(string(pom), func(directory cache, cached cacheEntry) (entry cacheEntry, err error) {
		if cached.Version != "" {
			return cached, nil
		}
		listing, err := f.listDependencies(ctx, roots, pom)
		if err != nil {
			return entry, err
		}
		entry.Version = "released"
		for _, match := range listedDependency().FindAllStringSubmatch(listing, -1) {
			coordinates, path := Coordinates{Group: match[1], Artifact: match[2], Type: match[3], Classifier: match[4], Version: match[5]}, match[6]
			if coordinates.isMutable() || slices.ContainsFunc(roots, Coordinates.isMutable) {
				entry.Version = ""
			}
			if coordinates.Type == "pom" && len(entry.Files) > 0 {
				continue
			}
			name := filepath.Base(path)
			if slices.ContainsFunc(entry.Files, func(other File) bool { return other.Name == name }) {
				name = coordinates.Group + "." + name
			}
			file, err := directory.copyFile(name, path)
			if err != nil {
				return entry, fmt.Errorf("copying %s: %w", path, err)
			}
			if !coordinates.isMutable() {
				file.Coordinates = coordinates.String()
			}
			entry.Files = append(entry.Files, file)
		}
		if entry.Files == nil {
			return entry, fmt.Errorf("Maven lists no file: %.200q", listing)
		}
		return entry, nil
	})
}

// copyFile makes no link, since Maven overwrites a snapshot in place.
func (c cache) copyFile(name, path string) (File, error) {
	content, err := os.Open(path)
	if err != nil {
		return File{}, err
	}
	defer content.Close()
	return c.addFile(name, content)
}

// listDependencies runs mvn, which reads the user's settings.xml and MAVEN_ARGS, and returns the output of listGoal.
func (f *Fetcher) listDependencies(ctx context.Context, roots []Coordinates, pom []byte) (string, error) {
	f.mavenMutex.Lock()
	defer f.mavenMutex.Unlock()
	directory, err := os.MkdirTemp("", "drey-maven-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(directory)
	pomPath, listingPath := filepath.Join(directory, "pom.xml"), filepath.Join(directory, "listing")
	if err := os.WriteFile(pomPath, pom, 0o600); err != nil {
		return "", err
	}
	f.Report(fmt.Sprintf("resolving %s with Maven", strings.Trim(fmt.Sprint(roots), "[]")))
	ctx, cancel := context.WithTimeout(ctx, downloadTimeout)
	defer cancel()
	// Without --update-snapshots, Maven repeats a failure to find a file for a day.
	maven := exec.CommandContext(ctx, "mvn", "--batch-mode", "--strict-checksums", "--update-snapshots", "--file", pomPath, listGoal,
		"-Dstyle.color=never", "-DincludeScope=runtime", "-DoutputAbsoluteArtifactFilename", "-DoutputEncoding=UTF-8", "-DoutputFile="+listingPath)
	if err := f.runMaven(maven); err != nil {
		return "", errors.Join(context.Cause(ctx), err)
	}
	listing, err := os.ReadFile(listingPath)
	return string(listing), err
}

// runMaven reports each jar that maven downloads. Its error quotes maven's, up to the general advice.
func (f *Fetcher) runMaven(maven *exec.Cmd) error {
	output, err := maven.StdoutPipe()
	if err != nil {
		return err
	}
	maven.Stderr = maven.Stdout
	if err := maven.Start(); errors.Is(err, exec.ErrNotFound) {
		return errors.New("mvn is not on PATH; install Maven, or name the files by path or URL")
	} else if err != nil {
		return err
	}
	var failure, lastLine string
	for lines := bufio.NewScanner(output); lines.Scan(); {
		lastLine = lines.Text()
		if match := downloadedJar().FindStringSubmatch(lastLine); match != nil {
			f.Report("downloaded " + match[1])
		} else if text, isError := strings.CutPrefix(lastLine, "[ERROR]"); isError {
			failure += "\n" + strings.TrimSpace(text)
		}
	}
	if err := maven.Wait(); err == nil {
		return nil
	}
	failure, _, _ = strings.Cut(strings.TrimPrefix(failure, "\nBUILD FAILURE"), "-> [Help")
	return fmt.Errorf("Maven fails:\n%s\nCheck the coordinates, and the repositories and credentials in Maven's settings.xml",
		urlUserInfo().ReplaceAllString(strings.TrimSpace(cmp.Or(failure, lastLine)), "://"))
}

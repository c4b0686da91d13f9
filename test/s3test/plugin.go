package s3test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"drey/internal/flink"
	"drey/internal/flink/dist"
)

// PinPlugin makes drey's cache supply the first patch of an S3 plugin for flinkDist, unless it already has the plugin,
// and returns flinkDist with it. A Maven mirror may lack the newest patch, and a plugin works on every patch of its
// minor version.
func PinPlugin(ctx context.Context, flinkDist dist.Distribution, plugin dist.Plugin) (dist.Distribution, error) {
	reportProgress := func(line string) { fmt.Fprintln(os.Stderr, line) }
	pinned := flinkDist
	pinned.Version = flink.Version(strings.Join(strings.Split(string(flinkDist.Version), ".")[:2], ".") + ".0")
	if _, err := pinned.WithPlugin(ctx, plugin, reportProgress); err != nil {
		return dist.Distribution{}, err
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return dist.Distribution{}, err
	}
	formatName := func(version flink.Version) string { return fmt.Sprintf("%s-%s.jar", plugin, version) }
	link := filepath.Join(cache, "drey", "flink", "plugins", formatName(flinkDist.Version))
	if err := os.Symlink(formatName(pinned.Version), link); err != nil && !errors.Is(err, fs.ErrExist) {
		return dist.Distribution{}, err
	}
	return flinkDist.WithPlugin(ctx, plugin, reportProgress)
}

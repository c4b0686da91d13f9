package cli

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"drey/internal/flink"
	"drey/internal/journal"
)

// version is set by the release build.
var version string

type versionResult struct {
	// Commit is the Git commit of the build, if it recorded one.
	Commit string `json:"commit"`
	// DefaultFlink is the Flink version that drey installs if the job file names none.
	DefaultFlink flink.Version `json:"defaultFlink"`
	// Go is the version of the Go compiler.
	Go string `json:"go"`
	// JournalFormat is the highest format version of the journal records that this build reads and writes.
	JournalFormat int `json:"journalFormat"`
	// Platform is the operating system and architecture, such as linux/amd64.
	Platform string `json:"platform"`
	// Version is the version of drey.
	Version string `json:"version"`
}

func (a *app) newVersionCommand() *cobra.Command {
	return &cobra.Command{
		Use: "version", Short: "Show the version of drey and the Flink versions that it supports", Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			buildVersion, commit := getBuildInfo()
			return a.printResult(versionResult{
				Commit: commit, DefaultFlink: flink.DefaultVersion, Go: runtime.Version(), JournalFormat: journal.Format,
				Platform: runtime.GOOS + "/" + runtime.GOARCH, Version: buildVersion,
			}, (*textWriter).printVersion)
		},
	}
}

func (w *textWriter) printVersion(build versionResult) {
	if build.Commit != "" {
		build.Version += ", commit " + build.Commit
	}
	w.printf("drey %s (%s, %s)\nFlink %s to %s, by default %s; journal format %d\n",
		build.Version, build.Go, build.Platform, flink.OldestVersion, flink.NewestVersion, build.DefaultFlink, build.JournalFormat)
}

// getBuildInfo returns the release or the module's version, and the commit if the build recorded one.
func getBuildInfo() (buildVersion, commit string) {
	info, ok := debug.ReadBuildInfo()
	if !ok {
		return version, ""
	}
	for _, setting := range info.Settings {
		switch {
		case setting.Key == "vcs.revision":
			commit = fmt.Sprintf("%.12s", setting.Value) + commit
		case setting.Key == "vcs.modified" && setting.Value == "true":
			commit += " with changes"
		}
	}
	return cmp.Or(version, info.Main.Version), commit
}

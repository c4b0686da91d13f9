package cli

import (
	"maps"
	"os"

	"github.com/spf13/cobra"

	"drey/internal/spec"
)

const defaultJobFile = "drey.yaml"

type configResult struct {
	// Files lists the job files, in the order in which they were merged.
	Files []string `json:"files"`
	// Config holds the merged keys. Every value in it is a string, a list or a map.
	Config map[string]any `json:"config"`
	// YAML is the same as text.
	YAML string `json:"yaml"`
}

func (a *app) newConfigCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "config",
		Short: "Print the merged job files, with their secrets redacted",
		Long: "Checks the job files of -f, and prints the result of merging them. It reads no cluster and no state.\n" +
			"A variable is replaced by its value only where that cannot be a secret.",
		Example: "  drey config -f drey.yaml -f production.yaml --env-file production.env",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			jobFile, err := a.loadJobFile()
			if err != nil {
				return err
			}
			result := configResult{Files: jobFile.Paths}
			if result.YAML, result.Config, err = jobFile.Display(a.env); err != nil {
				return err
			}
			return a.printResult(result, func(w *textWriter, result configResult) { w.printf("%s", result.YAML) })
		},
	}
}

func (a *app) loadJobFile() (*spec.File, error) {
	return spec.Load(a.jobFilePaths[0], a.env, a.jobFilePaths[1:]...)
}

// exportEnvFiles adds the variables of --env-file to the process's environment, which Hadoop's and S3's settings come
// from too. A variable that is set already keeps its value.
func (a *app) exportEnvFiles() error {
	variables := map[string]string{}
	for _, path := range a.envFilePaths {
		entries, err := spec.ReadEnvFile(path)
		if err != nil {
			return err
		}
		maps.Copy(variables, entries)
	}
	for name, value := range variables {
		if _, isSet := os.LookupEnv(name); isSet {
			continue
		}
		if err := os.Setenv(name, value); err != nil {
			return err
		}
	}
	return nil
}

// formatFileFlags returns the -f and --env-file flags that another command needs to read the same project.
func (a *app) formatFileFlags() (flags string) {
	if len(a.jobFilePaths) > 1 || a.jobFilePaths[0] != defaultJobFile {
		for _, path := range a.jobFilePaths {
			flags += " -f " + spec.QuoteShellWord(path)
		}
	}
	for _, path := range a.envFilePaths {
		flags += " --env-file " + spec.QuoteShellWord(path)
	}
	return flags
}

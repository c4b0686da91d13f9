package release

import (
	"context"
	"path"
	"slices"
	"strings"
)

// The directories of a Python program in the working directory of each of its cluster's processes.
const (
	PythonDirectory        = "drey-python"
	PythonModulesDirectory = PythonDirectory + "/modules"
	// PythonPackagesDirectory has a subdirectory for each unpacked wheel.
	PythonPackagesDirectory = PythonDirectory + "/packages"
)

// PythonProgram is a PyFlink script. Its modules, wheels and packed environment are among the release's ShippedFiles.
type PythonProgram struct {
	// Script is the file that builds the job.
	Script Artifact `json:"script"`
	// Interpreter is a command, or a path that is absolute or relative to the working directory of Flink's processes.
	Interpreter string `json:"interpreter"`
	// WheelVersion is the version of Python, such as 3.12, that the requirements were downloaded for.
	WheelVersion string `json:"wheelVersion,omitempty"`
}

// GetScriptPath returns the script's path in the working directory of Flink's processes.
func (p PythonProgram) GetScriptPath() string {
	return path.Join(PythonModulesDirectory, p.Script.Name)
}

type pythonProgram struct{ Release }

func (pythonProgram) getKind() ProgramKind { return KindPython }

func (p pythonProgram) listFiles() []Artifact { return []Artifact{p.Python.Script} }

func (p pythonProgram) expand(_ context.Context, _ artifactSource, _ *expander, expanded *Expanded) error {
	const pathKey = "python.pythonpath"
	searchPath := []string{PythonModulesDirectory}
	for _, file := range p.ShippedFiles {
		if path.Dir(file.Path) == PythonPackagesDirectory {
			searchPath = append(searchPath, file.Path)
		}
	}
	searchPath = append(searchPath, expanded.JobConfig[pathKey], expanded.ClusterConfig[pathKey])
	expanded.JobConfig[pathKey] = strings.Join(slices.DeleteFunc(searchPath, func(entry string) bool { return entry == "" }), ":")
	expanded.JobConfig["python.executable"] = p.Python.Interpreter
	expanded.Args = slices.Concat([]ExpandedArg{{Text: p.Python.WheelVersion}, {Text: p.Python.GetScriptPath()}}, expanded.Args)
	return nil
}

// getPythonScript returns nil for another kind of program.
func (r Release) getPythonScript() *Artifact {
	if r.Python == nil {
		return nil
	}
	return &r.Python.Script
}

func (r Release) getPythonInterpreter() string {
	if r.Python == nil {
		return ""
	}
	return r.Python.Interpreter
}

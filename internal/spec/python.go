package spec

import (
	"cmp"
	"errors"
	"path"
	"path/filepath"
	"strings"

	"drey/internal/cluster"
	"drey/internal/fetch"
	"drey/internal/flink/dist"
	"drey/internal/lazyregexp"
	"drey/internal/release"
)

var interpreterName = lazyregexp.New(`^python(3\.\d+)$`)

// replacedPythonSettings pairs Flink's settings with the job keys that replace them.
var replacedPythonSettings = [][2]string{
	{"python.executable", "interpreter"}, {"python.client.executable", "interpreter"}, {"python.files", "modules"},
	{"python.requirements", "requirements"}, {"python.archives", "environment: or files"},
}

// resolvePython ships a PyFlink program as files of its cluster, so that nothing is copied or installed within an upgrade's pause.
func (r *resolver) resolvePython() {
	if !r.job.Python.isSet() {
		return
	}
	script := r.hashFile(r.resolveFile(r.job.Python), r.job.Python)
	r.Release.Python = &release.PythonProgram{Script: r.addArtifact(script)}
	r.shipModule(script.Path, r.job.Python)
	for _, source := range r.job.Modules {
		r.shipModule(r.resolveFile(source), source)
	}
	version := r.resolveInterpreter()
	if r.job.Requirements.isSet() && r.err == nil {
		r.Release.Python.WheelVersion = version
		r.shipRequirements(fetch.WheelTarget{PythonVersion: version, IsLinux: r.Release.Cluster.Type == cluster.YARN})
	}
	for _, pair := range replacedPythonSettings {
		if r.Release.Job.Config[pair[0]]+r.Release.ClusterSettings.Config[pair[0]] != "" {
			r.failf(r.job.Python, "job %s sets %s, which drey controls; use %s: instead", r.job.name.raw, pair[0], pair[1])
		}
	}
	if r.err == nil {
		jar, err := dist.FindPythonJar(r.ctx, r.Release.Runtime, r.file.Fetcher.Report)
		r.recordKeyError(r.job.Python, err)
		r.appendArtifact(&r.Release.ClusterLibs, r.hashFile(jar, r.job.Python), r.job.Python)
	}
}

// shipModule makes a file, a package's directory or the content of an archive importable.
func (r *resolver) shipModule(localPath string, source scalar) {
	if extension := filepath.Ext(localPath); extension == ".whl" || extension == ".zip" {
		r.shipPackage(r.hashFile(localPath, source), source)
		return
	}
	r.walkFiles(localPath, filepath.Base(localPath), source, func(localPath, target string) {
		isGenerated := strings.Contains(target, "/__pycache__/") || strings.Contains(target, "/.")
		if !isGenerated {
			r.shipPath(localPath, path.Join(release.PythonModulesDirectory, target), source, false)
		}
	})
}

// shipPackage names the archive .zip, since YARN selects the format by the extension.
func (r *resolver) shipPackage(archive fetch.File, source scalar) {
	r.shipPath(archive.Path, path.Join(release.PythonPackagesDirectory, strings.TrimSuffix(archive.Name, filepath.Ext(archive.Name))+".zip"), source, true)
}

func (r *resolver) shipRequirements(target fetch.WheelTarget) {
	source := r.job.Requirements
	localPath := r.resolveFile(source)
	content, err := readUpToLimit(localPath)
	if err == nil && len(content) > maxFileSize {
		err = errors.New("the file is over the limit of 4 MB")
	}
	if r.recordKeyError(source, err); r.err != nil {
		return
	}
	wheels, err := r.file.Fetcher.FetchWheels(r.ctx, content, target)
	r.recordFetchError(source, err)
	for _, wheel := range wheels {
		r.shipPackage(wheel, source)
	}
}

// resolveInterpreter returns the interpreter's version if its name tells it, and else the newest that the job's Flink supports.
func (r *resolver) resolveInterpreter() (version string) {
	version = r.Release.Runtime.Version.GetNewestPython()
	interpreter := r.expandVariables(r.job.Interpreter)
	switch source := r.job.Environment; {
	case source.isSet():
		archive := r.fetchFile(source)
		directory := path.Join(release.PythonDirectory, "environment"+archiveName().FindString(archive.Name))
		if !archiveName().MatchString(archive.Name) {
			r.failf(source, "environment %q is not an archive; name a .tar.gz, .tgz, .tar or .zip file, as conda-pack writes it", hideURLSecrets(source.raw))
		} else if interpreter = cmp.Or(interpreter, "bin/python"); !filepath.IsLocal(interpreter) {
			r.failf(r.job.Interpreter, "interpreter %q is not inside environment; write a relative path such as bin/python", r.job.Interpreter.raw)
		}
		r.shipPath(archive.Path, directory, source, true)
		interpreter = path.Join(directory, interpreter)
	case strings.Contains(interpreter, "/"):
		interpreter = r.toAbsolutePath(interpreter)
	}
	if strings.ContainsAny(interpreter, " \t") {
		r.failf(r.job.Interpreter, "the path of interpreter %q has a space, at which Flink's script for workers splits it; move it", r.job.Interpreter.raw)
	}
	r.Release.Python.Interpreter = cmp.Or(interpreter, "python"+version)
	if target, err := filepath.EvalSymlinks(interpreter); err == nil && filepath.IsAbs(interpreter) && r.Release.Cluster.Type == cluster.Local {
		interpreter = target
	}
	if match := interpreterName().FindStringSubmatch(filepath.Base(interpreter)); match != nil {
		return match[1]
	}
	return version
}

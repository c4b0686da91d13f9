package spec

import (
	"errors"
	"strings"

	"go.yaml.in/yaml/v4"

	"drey/internal/release"
	"drey/internal/yamltree"
)

// resolvePipeline reads the definition of a Flink CDC pipeline. The job's settings are resolved by now.
func (r *resolver) resolvePipeline() {
	if !r.job.Pipeline.isSet() {
		return
	}
	path := r.resolveFile(r.job.Pipeline)
	r.Release.Pipeline = new(r.addArtifact(r.hashFile(path, r.job.Pipeline)))
	content, err := readUpToLimit(path)
	if r.recordKeyError(r.job.Pipeline, err); r.err != nil {
		return
	}
	switch {
	case len(r.job.Args) > 0:
		r.failf(r.job.Args[0], "a pipeline takes no args; write ${NAME} in it for a variable, and args: [] if they come from defaults")
	case len(content) > maxFileSize:
		r.recordKeyError(r.job.Pipeline, errors.New("the file is over the limit of 4 MB; split the pipeline"))
	default:
		r.recordError(wrapFileError(r.getDisplayPath(path), r.checkPipeline(content)))
	}
}

func (r *resolver) checkPipeline(content []byte) error {
	root, err := yamltree.Parse(content)
	if err != nil {
		return err
	}
	for _, section := range []string{"source", "sink", "pipeline"} {
		if findValue(root, section).Kind != yaml.MappingNode {
			return yamltree.Errorf(root, "the pipeline has no %s: with keys below it; add it, as Flink CDC requires", section)
		}
	}
	if err := r.bindPipelineVariables("", root); err != nil {
		return err
	}
	options := findValue(root, "pipeline")
	if settings := findValue(options, "flink-conf"); settings.Kind != 0 {
		return yamltree.Errorf(settings, "flink-conf is read only by Flink CDC's script; move its settings to the config of job %s", r.job.name.raw)
	}
	node := findValue(options, "parallelism")
	if node.Kind == 0 {
		return nil
	}
	text, _ := release.Text(node.Value).Expand(r.lookupVariable) // bindPipelineVariables has checked the variables.
	var parallelism int
	if err := parseInto(&parallelism, scalar{raw: node.Value, key: "parallelism", line: node.Line}, text, parseCount); err != nil {
		return err
	}
	if r.job.Parallelism.isSet() && parallelism != r.Release.Parallelism {
		return yamltree.Errorf(node, "parallelism would override parallelism: %s of job %s; remove one of the two", r.job.Parallelism.raw, r.job.name.raw)
	}
	r.Release.Parallelism = parallelism
	return nil
}

// findValue returns an empty node unless mapping has key.
func findValue(mapping *yaml.Node, key string) *yaml.Node {
	if mapping.Kind == yaml.MappingNode {
		for name, value := range yamltree.Pairs(mapping) {
			if name.Value == key {
				return value
			}
		}
	}
	return &yaml.Node{}
}

// bindPipelineVariables records the variables below node, which is the value of key. It rejects a secret that is not in one, since the
// file is stored as it is.
func (r *resolver) bindPipelineVariables(key string, node *yaml.Node) error {
	for i, child := range node.Content {
		if node.Kind == yaml.MappingNode && i%2 == 0 {
			key = child.Value
		} else if err := r.bindPipelineVariables(key, child); err != nil {
			return err
		}
	}
	if strings.Contains(node.Value, "${"+release.DirVariable) {
		r.Release.Dir = r.dir
	}
	if node.Value != "" && !strings.Contains(node.Value, "${") && isSecretOption(key, node.Value) {
		return yamltree.Errorf(node, "%s holds a secret, and drey would store this file unencrypted; write ${NAME} for it, and export that variable", key)
	}
	_, err := r.bindVariables(node.Value)
	if err != nil {
		return newLineError(node.Line, "%s: %w", key, err)
	}
	return nil
}

// isSecretOption is false for an option such as sink.token.timeout, which only mentions a secret.
func isSecretOption(key, value string) bool {
	lastWord := key[strings.LastIndex(key, ".")+1:]
	return release.IsSecretKey(lastWord) || strings.HasSuffix(key, "jaas.config") || strings.Contains(strings.ToLower(value), "password=")
}

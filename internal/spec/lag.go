package spec

import (
	"time"

	"go.yaml.in/yaml/v4"
)

// lagLimit is a duration, or 0 for off.
type lagLimit time.Duration

func (l *lagLimit) decodeNode(key, value *yaml.Node) error {
	var source scalar
	if err := source.decodeNode(key, value); err != nil {
		return err
	}
	limit, err := parseIntervalStrictly(source.raw)
	if source.raw != offValue && (err != nil || limit < time.Second) {
		return source.errorf("%s is %q; write a duration of a second or more, such as 5 min, or off", source.key, source.raw)
	}
	*l = lagLimit(limit)
	return nil
}

// MaxLag returns the lag above which a job is unhealthy, or 0 for off and for an unknown job.
func (f *File) MaxLag(job string) time.Duration { return time.Duration(f.jobs[job].MaxLag) }

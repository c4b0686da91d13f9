package spec

import (
	"cmp"
	"fmt"

	"go.yaml.in/yaml/v4"
)

// AutoscaleMode is what serve does with the autoscaler's decisions. It is empty for off.
type AutoscaleMode string

// The modes of the autoscaler.
const (
	AutoscaleApply     AutoscaleMode = "apply"
	AutoscaleRecommend AutoscaleMode = "recommend"
)

// Autoscale holds the autoscaler's settings. Min and Max bound the parallelism of every vertex.
type Autoscale struct {
	Mode     AutoscaleMode
	Min, Max int
}

// String returns "" for off.
func (a Autoscale) String() string {
	switch a.Mode {
	case "":
		return ""
	case AutoscaleApply:
		return fmt.Sprintf("drey serve keeps the parallelism of each vertex from %d to %d", a.Min, a.Max)
	default:
		return "drey serve only recommends a parallelism"
	}
}

type autoscaleKeys struct {
	Min  countScalar `key:"min" doc:"The lowest parallelism of a vertex. Default: 1."`
	Max  countScalar `key:"max" doc:"The highest parallelism of a vertex. Required unless mode is recommend."`
	Mode scalar      `key:"mode" doc:"apply rescales the job, and recommend only reports. Default: apply."`
}

func (a *Autoscale) decodeNode(key, value *yaml.Node) error {
	var keys autoscaleKeys
	var err error
	switch {
	case value.Kind == yaml.MappingNode:
		err = decodeKeys(key.Value, value, &keys)
	case value.Value == offValue:
		*a = Autoscale{}
		return nil
	case value.Value == string(AutoscaleRecommend):
		err = keys.Mode.decodeNode(key, value)
	default:
		return newLineError(key.Line, "autoscale takes bounds such as {min: 1, max: 32}, recommend or off")
	}
	*a = Autoscale{Mode: cmp.Or(AutoscaleMode(keys.Mode.raw), AutoscaleApply), Min: 1, Max: maxCount}
	err = cmp.Or(err, parseInto(&a.Min, keys.Min.scalar, keys.Min.raw, parseCount), parseInto(&a.Max, keys.Max.scalar, keys.Max.raw, parseCount))
	switch {
	case err != nil:
		return err
	case a.Mode != AutoscaleApply && a.Mode != AutoscaleRecommend:
		return keys.Mode.errorf("the mode of autoscale is %q; write apply or recommend", keys.Mode.raw)
	case a.Mode == AutoscaleApply && !keys.Max.isSet():
		return newLineError(key.Line, "autoscale has no max; add the highest parallelism that the job may have, as in {max: 32}")
	case a.Min > a.Max:
		return keys.Min.errorf("the min of autoscale is %d, which is above its max of %d; lower min or raise max", a.Min, a.Max)
	}
	return nil
}

// Autoscale returns the zero value for off and for an unknown job.
func (f *File) Autoscale(job string) Autoscale { return f.jobs[job].Autoscale }

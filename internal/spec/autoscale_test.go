package spec_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"drey/internal/spec"
)

func TestAJobsAutoscaleReplacesTheDefault(t *testing.T) {
	file := loadFile(t, fileContents{"drey.yaml": fileHeader + `
defaults: {jar: a.jar, autoscale: {min: 2, max: 32}}
jobs:
  plain:
  own: {autoscale: {max: 8}}
  fixed: {autoscale: off}
  trial: {autoscale: recommend}
  bounded: {autoscale: {mode: recommend, min: 3, max: 3}}`})
	for job, expected := range map[string]spec.Autoscale{
		"plain": {Mode: spec.AutoscaleApply, Min: 2, Max: 32}, "own": {Mode: spec.AutoscaleApply, Min: 1, Max: 8}, "fixed": {}, "orphan": {},
		"trial": {Mode: spec.AutoscaleRecommend, Min: 1, Max: 32768}, "bounded": {Mode: spec.AutoscaleRecommend, Min: 3, Max: 3},
	} {
		assertEqual(t, file.Autoscale(job), expected)
	}
}

func TestInvalidAutoscaleIsRejectedWithItsLine(t *testing.T) {
	for value, expected := range map[string]string{
		"true":                 "autoscale takes bounds such as {min: 1, max: 32}, recommend or off",
		"[1, 32]":              "autoscale takes bounds",
		"":                     "autoscale takes bounds",
		"{}":                   "autoscale has no max",
		"{min: 2}":             "autoscale has no max",
		"{max: 0}":             `max is "0", which is not an integer from 1`,
		"{min: 9, max: 8}":     "the min of autoscale is 9, which is above its max of 8",
		"{max: 8, mode: auto}": `the mode of autoscale is "auto"; write apply or recommend`,
		"{max: 8, target: 1}":  `unknown key "target" in autoscale`,
	} {
		path := filepath.Join(t.TempDir(), "drey.yaml")
		if err := os.WriteFile(path, []byte("project: shop\nstate: state\njobs:\n  a:\n    jar: a.jar\n    autoscale: "+value), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := spec.Load(path, os.LookupEnv); err == nil || !strings.Contains(err.Error(), "drey.yaml:6: "+expected) {
			t.Errorf("%s: the error is %v, expected %s in line 6", value, err, expected)
		}
	}
}

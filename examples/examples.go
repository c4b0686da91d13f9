// Package examples embeds the files that drey demo runs, so that it works in any directory.
package examples

import "embed"

// BBData is the example without its input measures, which the demo generates.
//
//go:embed bbdata/drey.yaml bbdata/augmenter.sql bbdata/saver.sql bbdata/data/objects
var BBData embed.FS

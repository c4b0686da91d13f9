package process

import _ "embed"

// ClassListFunctions is the shell code that each builder of a class-data archive begins with.
//
//go:embed class_list.sh
var ClassListFunctions string

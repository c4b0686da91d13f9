package yamltree

import "go.yaml.in/yaml/v4"

// Several files that are read as one input share a range of line numbers, so that a line number also identifies its
// file. No file within the size limit of 4 MB has this many lines.
const linesPerFile = 1 << 23

// GetLineOffset returns the number that is added to each line of the file with fileIndex.
func GetLineOffset(fileIndex int) int { return fileIndex * linesPerFile }

// GetFileIndex returns the index of the file that a line with an offset is in.
func GetFileIndex(line int) int { return line / linesPerFile }

// GetLineInFile removes the offset from line.
func GetLineInFile(line int) int { return line % linesPerFile }

// AddLineOffset adds the offset of fileIndex to every line of a tree that Parse has returned.
func AddLineOffset(node *yaml.Node, fileIndex int) {
	if GetFileIndex(node.Line) == fileIndex {
		return // The node is shared, and has been visited.
	}
	node.Line += GetLineOffset(fileIndex)
	for _, child := range node.Content {
		AddLineOffset(child, fileIndex)
	}
}

// Command manual writes the references that are generated from the code. Run it from the repository's root.
package main

import (
	"bytes"
	"flag"
	"fmt"
	"log"
	"os"

	"github.com/spf13/cobra"
	"github.com/spf13/cobra/doc"

	"drey/internal/cli"
)

func main() {
	man := flag.String("man", "", "write man pages into this `directory` instead")
	flag.Parse()
	if err := writeReferences(*man); err != nil {
		log.Fatal(err)
	}
}

func writeReferences(manDir string) error {
	if manDir != "" {
		root := cli.Commands()
		root.DisableAutoGenTag = true
		return doc.GenManTree(root, &doc.GenManHeader{Section: "1", Source: "drey"}, manDir)
	}
	pages, err := generateReferences()
	for name, content := range pages {
		if err == nil {
			err = os.WriteFile(name, content, 0o644)
		}
	}
	return err
}

func generateReferences() (map[string][]byte, error) {
	jsonPage, err := generateJSONPage()
	return map[string][]byte{"docs/commands.md": generateCommandsPage(cli.Commands()), "docs/json.md": jsonPage}, err
}

func generateCommandsPage(root *cobra.Command) []byte {
	var page bytes.Buffer
	fmt.Fprintf(&page, "# Commands\n\n<!-- Written by go run ./packaging/manual -->\n\n"+
		"Results go to standard output and progress to standard error. [Exit codes](recovery.md#exit-codes) distinguish the kinds of failure.\n"+
		"[JSON output](json.md) describes what `--json` prints. Every command takes these flags:\n\n```\n%s```\n", root.PersistentFlags().FlagUsages())
	var describe func(*cobra.Command)
	describe = func(command *cobra.Command) {
		description := command.Long
		if description == "" {
			description = command.Short + "."
		}
		fmt.Fprintf(&page, "\n## `%s %s`\n\n%s\n", command.Parent().CommandPath(), command.Use, description)
		if details := command.NonInheritedFlags().FlagUsages(); details != "" {
			fmt.Fprintf(&page, "\n```\n%s```\n", details)
		}
		if command.Example != "" {
			fmt.Fprintf(&page, "\n```sh\n%s\n```\n", command.Example)
		}
		for _, child := range command.Commands() {
			describe(child)
		}
	}
	for _, command := range root.Commands() {
		describe(command)
	}
	return page.Bytes()
}

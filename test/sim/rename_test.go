package sim

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"drey/internal/project"
)

// getName returns the job's present name in the state directory.
func (g *groundTruth) getName() string { return g.names[len(g.names)-1] }

// startRandomRename changes the job file before the rename, or leaves either to a later command.
func (g *groundTruth) startRandomRename() {
	// Another job's name is taken for good only if that job has state and is never renamed.
	if other := pickRandom(g.simulation, g.truths); !other.isRenamable && other.head.Current != nil {
		g.startRename(g.getName(), other.getName())
		return
	}
	candidates := []string{g.names[0], g.names[0] + "-b", g.names[0] + "-c"}
	oldName := pickRandom(g.simulation, []string{g.getName(), g.nameInFile})
	newName := pickRandom(g.simulation, slices.DeleteFunc(candidates, func(name string) bool { return name == oldName }))
	if g.drawChance(0.5) {
		g.nameInFile = newName
	}
	if g.nameInFile != newName || g.drawChance(0.7) {
		g.startRename(oldName, newName)
	}
}

func (g *groundTruth) startRename(oldName, newName string) *process {
	invoked, firstIndex := invocation{truth: g, oldName: oldName, newName: newName}, len(g.names)-1
	p := g.spawnProcess(fmt.Sprint("rename ", oldName, " ", newName), invoked, func(ctx context.Context, _ *process, opened *project.Project) (string, error) {
		return "renamed", opened.Rename(ctx, oldName, newName)
	})
	p.checkResult = func(_ string, err error) {
		if err == nil && !slices.Contains(g.names[firstIndex:], newName) {
			g.reportViolation("%s reports success, and the job was never named %s meanwhile", p.name, newName)
		}
	}
	return p
}

// checkNameTable checks that the table which p has written renames p's job, and leaves each job its directory.
func (p *process) checkNameTable(content []byte) {
	var table struct{ Directories map[string]string }
	panicOnError(json.Unmarshal(content, &table))
	if p.truth.getName() == p.oldName {
		p.truth.names = append(p.truth.names, p.newName)
	}
	p.logf("%s renames %s to %s", p.name, p.oldName, p.newName)
	for _, g := range p.truths {
		if directory := cmp.Or(table.Directories[g.getName()], g.getName()); directory != g.names[0] {
			g.reportViolation("guarantee 2: the name %s leads to the directory %s", g.getName(), directory)
		}
	}
}

// checkRenameCompletes checks that a rename to the job file's name succeeds, whatever earlier ones have left.
func (g *groundTruth) checkRenameCompletes() {
	if g.violation != "" || g.getName() == g.nameInFile {
		return
	}
	if err := g.waitForExit(g.startRename(g.getName(), g.nameInFile)); err != nil {
		g.reportViolation("guarantee 4: rename fails without a fault: %v", err)
	}
}

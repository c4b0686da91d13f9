package sim

import (
	"bytes"
	"fmt"
	"slices"
	"testing"

	"filippo.io/age"

	"drey/internal/flink/runner"
	"drey/internal/journal"
	"drey/internal/plan"
	"drey/internal/release"
)

const (
	variableName = "PASSWORD"
	valuePrefix  = "secret-"
	// supervisorValue is in the environment of the commands that run without faults.
	supervisorValue = valuePrefix + "supervisor"
	publicKeyPath   = projectDirectory + "_key.pub"
)

var (
	variableValues = []string{valuePrefix + "first", valuePrefix + "second", supervisorValue}
	// Either key may become the project's.
	userKeys = []userKey{generateUserKey(), generateUserKey()}
)

type userKey struct{ private, public string }

func generateUserKey() userKey {
	identity, err := age.GenerateHybridIdentity()
	panicOnError(err)
	return userKey{identity.String(), identity.Recipient().String()}
}

// deployment is a program with the value of its variable.
type deployment struct {
	program *program
	value   string
}

// drawEnvironment returns the environment of a user, which may lack the variable, the key or both.
func (sim *simulation) drawEnvironment() release.Values {
	environment := release.Values{}
	if !slices.ContainsFunc(sim.truths, func(g *groundTruth) bool { return g.hasVariable }) {
		return environment
	}
	if sim.drawChance(0.9) {
		environment[variableName] = pickRandom(sim, variableValues[:2])
	}
	if sim.drawChance(0.8) {
		environment[release.KeyVariable] = pickRandom(sim, []userKey{userKeys[0], userKeys[0], userKeys[1]}).private
	}
	return environment
}

// newSupervisorEnvironment has the project key, and a value that no user has.
func (sim *simulation) newSupervisorEnvironment() release.Values {
	key := userKeys[0]
	if stored, err := sim.store.walkPath(publicKeyPath, false); err == nil && bytes.HasPrefix(stored.content, []byte(userKeys[1].public)) {
		key = userKeys[1]
	}
	return release.Values{variableName: supervisorValue, release.KeyVariable: key.private}
}

func formatEnvironment(environment release.Values) string {
	if len(environment) == 0 {
		return ""
	}
	keyIndex := slices.IndexFunc(userKeys, func(key userKey) bool { return key.private == environment[release.KeyVariable] })
	return fmt.Sprintf("  [value %q, key %d]", environment[variableName], keyIndex)
}

// addDeployment notes what an up with environment asks for.
func (g *groundTruth) addDeployment(environment release.Values) {
	if g.hasVariable {
		g.deployments = append(g.deployments, deployment{g.program, environment[variableName]})
		g.mayLackValues = g.mayLackValues || environment[release.KeyVariable] == "" && !g.store.hasPath(publicKeyPath)
	}
}

// lacksValues reports whether r can run only in the environment that deployed it.
func (g *groundTruth) lacksValues(r release.Release) bool {
	return g.mayLackValues && r.Encrypted == nil
}

// getDeployment finds the value of r's variable by its fingerprint.
func getDeployment(r release.Release) deployment {
	for _, value := range variableValues {
		candidate, err := r.WithFingerprints(release.Values{variableName: value}.Lookup, r)
		panicOnError(err)
		if candidate.Variables[variableName] == r.Variables[variableName] {
			return deployment{getProgram(r), value}
		}
	}
	return deployment{program: getProgram(r)}
}

func withVariablesOf(r, source release.Release) release.Release {
	r.Variables = source.Variables
	return r
}

// checkStagedValue checks that only an up gives a program a value. next is from the record that follows g.head.
func (g *groundTruth) checkStagedValue(next *journal.Run) {
	if !g.hasVariable || next == nil || next.Number <= g.head.RunCount {
		return
	}
	staged := getDeployment(next.Release)
	repeatsCurrent := next.Purpose == journal.PurposeRecovery || next.Purpose == journal.PurposeRestart
	if !slices.Contains(g.deployments, staged) || repeatsCurrent && staged != getDeployment(g.head.Current.Release) {
		g.reportViolation("the variables: the %s as run %d has the value %q, which was not deployed for it", next.Purpose, next.Number, staged.value)
	}
}

func getArgument(request runner.LaunchRequest) string {
	if len(request.Args) == 0 {
		return ""
	}
	return request.Args[0].Text
}

// checkStartValue checks that main() has received the value that the job's release was deployed with.
func (g *groundTruth) checkStartValue(j *job) {
	if !g.hasVariable {
		return
	}
	if actual, expected := getArgument(j.request), getDeployment(j.run.Release).value; actual != expected {
		g.reportViolation("the variables: the %s starts with %q, and was deployed with %q", j, actual, expected)
	}
}

func (p *process) checkNoValues(file string, content []byte) {
	if bytes.Contains(content, []byte(valuePrefix)) {
		p.reportViolation("the variables: %s stores a readable value in %s", p.name, file)
	}
}

func TestLostUpgradeIsRecoveredIfItsRollbackLacksValues(t *testing.T) {
	runScenario(t, func(g *groundTruth) {
		g.hasVariable = true
		request := plan.Request{Verb: plan.VerbUp}
		panicOnError(g.waitForExit(g.startCommand(request, release.Values{variableName: variableValues[0]})))
		upgrade := g.startCommand(request, release.Values{variableName: variableValues[1], release.KeyVariable: userKeys[0].private})
		g.runUntil(func() bool { return len(g.jobs) == 2 })
		upgrade.killProcess()
		g.jobs[1].terminateProcesses("is killed")
		g.checkRecovery()
		if value := getDeployment(g.head.Current.Release).value; !g.isRunning() || value != variableValues[1] {
			g.reportViolation("the job is running: %t, with %q; expected true, with %q", g.isRunning(), value, variableValues[1])
		}
	})
}

package release

import "slices"

// ParseScript parses the files of r's script. In a batch release each INSERT or statement set is a job of its own.
func (r Release) ParseScript(contents [][]byte) (Script, error) {
	if r.Batch == nil {
		return ParseScript(contents...)
	}
	script, err := parseStatements(contents)
	if err == nil && !slices.ContainsFunc(script.Statements, Statement.isJob) {
		err = checkOneJob(script.Statements)
	}
	return script, err
}

// ValidateSequence is Validate for a batch run.
func (s Script) ValidateSequence() error {
	firstJobIndex := slices.IndexFunc(s.Statements, Statement.isJob)
	for i, statement := range s.Statements {
		if !sideEffectPattern().MatchString(statement.Text) {
			if err := statement.checkSupported(); err != nil {
				return err
			}
		} else if i < firstJobIndex {
			return scriptErrorf(statement.Line, "this statement precedes the first INSERT, so it would run in drey plan too, and before the run is "+
				"certain to start; move it after that INSERT, or use INSERT OVERWRITE")
		}
	}
	return nil
}

// wrapStatementSets restores the statement sets among expanded, which are the script's statements with their variables substituted.
func (s Script) wrapStatementSets(expanded []Statement) (wrapped []Statement) {
	for i, statement := range expanded {
		statement.Text = executePrefix().ReplaceAllString(statement.Text, "$1")
		switch {
		case s.continuesSet[i]:
			wrapped[len(wrapped)-1].Text += statement.Text + ";\n"
		case s.continuesSet[i+1]:
			statement.Text = "EXECUTE STATEMENT SET BEGIN\n" + statement.Text + ";\n"
			fallthrough
		default:
			wrapped = append(wrapped, statement)
		}
		if s.continuesSet[i] && !s.continuesSet[i+1] {
			wrapped[len(wrapped)-1].Text += "END"
		}
	}
	return wrapped
}

var executePrefix = compilePrefixLazily(`EXECUTE\s+(INSERT\b)`)

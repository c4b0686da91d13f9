package release

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
)

var lineBreakEscaper = strings.NewReplacer("\n", `\n`, "\r", `\r`)

// Changes describes each difference between two releases in one line, for display. Use Equal to decide.
func Changes(old, next Release) (lines []string) {
	for _, d := range findDifferences(old, next) {
		line := "the value of " + d.field
		if _, isVariable := d.before.(Fingerprint); !isVariable {
			before, after := formatValue(d.before, RedactedValue), formatValue(d.after, "(new, hidden)")
			line = fmt.Sprintf("%s: %s -> %s", d.field, cmp.Or(before, "(none)"), cmp.Or(after, "(none)"))
		}
		lines = append(lines, lineBreakEscaper.Replace(line))
	}
	return lines
}

// DescribeRepublished returns a warning for each Maven artifact that has other content in next than in old.
func DescribeRepublished(old, next Release) (warnings []string) {
	deployed := map[string]Artifact{}
	for _, artifact := range old.Artifacts() {
		deployed[artifact.Coordinates] = artifact
	}
	for _, after := range next.Artifacts() {
		if before, isDeployed := deployed[after.Coordinates]; after.Coordinates != "" && isDeployed && !before.hasSameContent(after) {
			warnings = append(warnings, fmt.Sprintf("%s has changed under the same version: its SHA-256 was %.12s and is now %.12s",
				after.Coordinates, before.SHA256, after.SHA256))
		}
	}
	return warnings
}

// formatValue returns "" for an absent value, and placeholder for a literal secret.
func formatValue(value any, placeholder string) string {
	var words []string
	switch value := value.(type) {
	case *Artifact:
		if value != nil {
			return value.Name + " " + formatValue(*value, placeholder)
		}
	case Artifact:
		return fmt.Sprintf("%.12s", value.SHA256)
	case settingValue:
		if value.isSet && isLiteralSecret(value.key, value.text) {
			return placeholder
		} else if value.isSet {
			return quoteIfAmbiguous(string(value.text))
		}
	case []string:
		return strings.Join(value, ", ")
	case tagSet:
		for _, tag := range value {
			words = append(words, quoteIfAmbiguous(tag))
		}
	case []Arg:
		for _, arg := range value {
			words = append(words, formatArg(arg))
		}
	default:
		return fmt.Sprint(value)
	}
	return strings.Join(words, " ")
}

func formatArg(arg Arg) (formatted string) {
	if arg.Text != "" || arg.File == nil {
		formatted = quoteIfAmbiguous(string(arg.Text))
	}
	if arg.File != nil {
		formatted += "<" + arg.File.Name + ">"
	}
	return formatted
}

// quoteIfAmbiguous quotes a text that is empty, or that could be read as several words or as a file name.
func quoteIfAmbiguous(text string) string {
	if quoted := strconv.Quote(text); text == "" || strings.ContainsAny(text, " <") || len(quoted) != len(text)+2 {
		return quoted
	}
	return text
}

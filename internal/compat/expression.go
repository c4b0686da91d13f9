package compat

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

const maxTextLength = 160

// expression is a part of a query, with its inputs resolved to source columns.
type expression struct {
	// digest is equal for equal meanings, whatever the aliases and the order of columns.
	digest string
	text   string
}

func computeDigest(parts ...string) string {
	encoded := make([]byte, 0, 256)
	for _, part := range parts {
		encoded = append(binary.AppendUvarint(encoded, uint64(len(part))), part...)
	}
	sum := sha256.Sum256(encoded)
	return string(sum[:16])
}

// parseText reads a text of a runner.PlanNode. Its digest is the same whether or not a variable gave the text.
func parseText(stored string) expression {
	text, digest, isRedacted := strings.Cut(stored, "\x00")
	if !isRedacted {
		sum := sha256.Sum256([]byte("drey plan " + text))
		digest = hex.EncodeToString(sum[:8])
	}
	return expression{digest, text}
}

func joinExpressions(parts []expression) expression {
	var digests, texts []string
	for _, part := range parts {
		digests = append(digests, part.digest)
		if part.text != "" {
			texts = append(texts, part.text)
		}
	}
	text := strings.Join(texts, ", ")
	if len(text) > maxTextLength {
		text = strings.ToValidUTF8(text[:maxTextLength], "") + "..."
	}
	return expression{computeDigest(digests...), text}
}

// columnScope holds the columns that a node's properties refer to by index: those of all its inputs, in order.
type columnScope struct {
	columns []expression
	// rightOffset is the index of the second input's first column.
	rightOffset int
}

// The properties whose numbers are column indexes of the first and of the second input.
var (
	leftIndexProperties = []string{
		"argList", "fieldIndex", "fields", "filterArg", "grouping", "index", "input", "inputUpsertKey", "leftKeys",
		"leftTimeAttributeIndex", "leftTimeIdx", "leftUpsertKeys", "orderKey", "partitionKeyIndices", "partitionKeys",
		"primaryKeys", "rankEndIndex", "timeAttributeIndex", "uniqueKeys", "windowEnd", "windowStart",
	}
	rightIndexProperties = []string{"rightKeys", "rightTimeAttributeIndex", "rightTimeIdx", "rightUpsertKeys"}
)

// resolveValue converts the value of a property.
func (s columnScope) resolveValue(property string, value any) expression {
	switch value := value.(type) {
	case float64:
		return s.resolveNumber(property, value)
	case string:
		resolved := parseText(value)
		if duration, err := time.ParseDuration(strings.ToLower(strings.TrimPrefix(value, "PT"))); err == nil {
			resolved.text = duration.String()
		}
		return resolved
	case []any:
		return joinExpressions(mapItems(value, func(item any) expression { return s.resolveValue(property, item) }))
	case map[string]any:
		return s.resolveObject(property, value)
	}
	return expression{digest: fmt.Sprint(value)}
}

func (s columnScope) resolveNumber(property string, number float64) expression {
	index := int(number)
	if slices.Contains(rightIndexProperties, property) && index >= 0 {
		index += s.rightOffset
	} else if !slices.Contains(leftIndexProperties, property) {
		return parseText(fmt.Sprint(int64(number)))
	}
	if index < 0 || index >= len(s.columns) {
		return expression{digest: fmt.Sprint(index - max(0, min(index, len(s.columns))))} // None, or a constant after the columns.
	}
	return s.columns[index]
}

func (s columnScope) resolveObject(property string, object map[string]any) expression {
	if property == "rightWindowing" {
		s.columns = s.columns[s.rightOffset:]
	}
	var fields []expression
	for _, name := range slices.Sorted(maps.Keys(object)) {
		if object[name] != nil {
			field := s.resolveValue(name, object[name])
			if name == "class" {
				field.text = ""
			}
			fields = append(fields, expression{computeDigest(name, field.digest), field.text})
		}
	}
	resolved := joinExpressions(fields)
	if object["input"] != nil && object["pattern"] == nil {
		return s.resolveValue("input", object["input"])
	}
	resolved.text = cmp.Or(s.formatObject(object), resolved.text)
	return resolved
}

// getProperty follows a path through nested objects, and returns nil where it ends early.
func getProperty(value any, path ...string) any {
	for _, name := range path {
		object, _ := value.(map[string]any)
		value = object[name]
	}
	return value
}

func getList(value any, path ...string) []any {
	list, _ := getProperty(value, path...).([]any)
	return list
}

var windowFunctions = map[string]string{
	"TumblingWindowSpec": "TUMBLE", "HoppingWindowSpec": "HOP", "CumulativeWindowSpec": "CUMULATE", "SessionWindowSpec": "SESSION",
	"TumblingGroupWindow": "TUMBLE", "SlidingGroupWindow": "HOP", "SessionGroupWindow": "SESSION",
}

// formatObject writes one of the planner's objects as SQL would, or returns "" if it has no such form.
func (s columnScope) formatObject(object map[string]any) string {
	format := func(names ...string) string {
		return joinExpressions(mapItems(names, func(name string) expression { return s.resolveValue(name, object[name]) })).text
	}
	class, _ := object["class"].(string)
	switch {
	case object["call"] != nil:
		return s.formatCall(object)
	case windowFunctions[class] != "":
		return fmt.Sprintf("%s(%s)", windowFunctions[class], format("timeAttribute", "slide", "step", "size", "maxSize", "gap", "offset"))
	case strings.HasSuffix(class, "WindowingStrategy"):
		return strings.TrimSuffix(format("window")+" of "+format("timeAttributeIndex"), " of ")
	case class == "ConstantRankRange":
		return strings.TrimPrefix(format("rankStart")+" to "+format("rankEnd"), "1 to ")
	case class == "OverSpec":
		return fmt.Sprintf("%s OVER (PARTITION BY %s) with constants (%s)", format("groups"), format("partition"), format("constants"))
	case class == "GroupSpec":
		return format("aggCalls") + " ORDER BY " + format("sort")
	case object["isAscendingOrder"] == false:
		return format("fieldIndex") + " DESC"
	}
	return ""
}

func (s columnScope) formatCall(call map[string]any) string {
	name := strings.Replace(s.resolveValue("call", call["call"]).text, "$SUM0", "SUM", 1)
	operands, _ := call["operands"].([]any)
	if isInfix := len(operands) == 2 && strings.Trim(name, "+-*/<>=|") == ""; isInfix {
		return s.resolveValue("", operands[0]).text + " " + name + " " + s.resolveValue("", operands[1]).text
	}
	arguments := s.resolveValue("", operands).text + s.resolveValue("argList", call["argList"]).text
	if call["argList"] != nil && arguments == "" {
		arguments = "*"
	}
	if call["distinct"] == true {
		arguments = "DISTINCT " + arguments
	}
	text := name + "(" + arguments + ")"
	if filter := s.resolveValue("filterArg", call["filterArg"]).text; filter != "" {
		text += " FILTER (WHERE " + filter + ")"
	}
	return text
}

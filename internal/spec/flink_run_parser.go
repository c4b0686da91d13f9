package spec

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// The numbers of values of a flag, besides 0 and 1.
const (
	propertyValues  = 2
	unlimitedValues = -1
)

// parsedFlag is one occurrence of a flag.
type parsedFlag struct {
	runFlag
	raw    string
	values []string
}

func (f *parsedFlag) acceptsValue() bool {
	return f != nil && (f.valueCount == unlimitedValues || len(f.values) < f.valueCount)
}

func (f *parsedFlag) addValue(value string) {
	if f.valueCount == propertyValues && len(f.values) == 0 {
		f.values = strings.SplitN(value, "=", propertyValues)
	} else {
		f.values = append(f.values, value)
	}
}

// flagParser follows the rules of Commons CLI's DefaultParser, with which Flink reads a command line: long flags may be
// abbreviated or have one hyphen, short ones may be joined, and the first unknown word ends the flags.
type flagParser struct {
	flags []*parsedFlag
	// current is the flag that the next word may be a value of.
	current *parsedFlag
	// operands are the words that belong to no flag.
	operands []string
	isDone   bool
	err      error
}

func parseFlags(words []string) ([]*parsedFlag, []string, error) {
	var p flagParser
	for _, word := range words {
		switch {
		case p.isDone:
			p.operands = append(p.operands, word)
		case word == "--":
			p.isDone = true
		case p.current.acceptsValue() && !isFlagToken(word):
			p.current.addValue(stripQuotes(word))
		case strings.HasPrefix(word, "--"):
			p.readLongFlag(word)
		case strings.HasPrefix(word, "-") && word != "-":
			p.readShortFlag(word)
		default:
			p.readUnknown(word)
		}
		if p.err != nil {
			return nil, nil, p.err
		}
	}
	p.checkCurrentFlag()
	return p.flags, p.operands, p.err
}

func (p *flagParser) checkCurrentFlag() {
	switch {
	case !p.current.acceptsValue() || p.current.valueCount == unlimitedValues && len(p.current.values) > 0:
	case p.current.valueCount == propertyValues:
		p.err = fmt.Errorf("%s needs key=value after it", p.current.raw)
	default:
		p.err = fmt.Errorf("%s needs a value after it", p.current.raw)
	}
}

// addFlag records a flag. One with values joined to it takes no more.
func (p *flagParser) addFlag(flag runFlag, raw string, values ...string) {
	p.checkCurrentFlag()
	p.current = &parsedFlag{runFlag: flag, raw: raw}
	p.flags = append(p.flags, p.current)
	for _, value := range values {
		p.current.addValue(value)
	}
	if len(values) > 0 {
		p.current = nil
	}
}

func (p *flagParser) readUnknown(word string) {
	// A current Flink would treat an obsolete flag as the jar, so the command was written for an older version.
	hasJar := slices.ContainsFunc(p.flags, func(flag *parsedFlag) bool { return flag.short == "j" })
	if at := slices.IndexFunc(obsoleteFlags, func(f runFlag) bool { return word == "-"+f.short || word == "--"+f.long }); at >= 0 && !hasJar {
		p.addFlag(obsoleteFlags[at], word)
		return
	}
	p.operands, p.isDone = append(p.operands, word), true
}

func (p *flagParser) readLongFlag(word string) {
	raw, value, hasValue := strings.Cut(word, "=")
	switch matches := matchLongFlags(raw); {
	case len(matches) > 1:
		p.err = fmt.Errorf("%s is ambiguous: it may be --%s or --%s; write it in full", raw, matches[0].long, matches[1].long)
	case len(matches) == 0 || hasValue && matches[0].valueCount == 0:
		p.readUnknown(word)
	case hasValue:
		p.addFlag(matches[0], raw, value)
	default:
		p.addFlag(matches[0], raw)
	}
}

func (p *flagParser) readShortFlag(word string) {
	name, value, hasValue := strings.Cut(word[1:], "=")
	flag, first, prefix := findShortFlag(name), findShortFlag(word[1:2]), findLongPrefix(name)
	takesSeveral := first.valueCount == propertyValues || first.valueCount == unlimitedValues
	switch {
	case flag.short != "" && !hasValue:
		p.addFlag(flag, word)
	case len(name) == 1 && flag.valueCount != 0:
		p.addFlag(flag, "-"+name, value)
	case len(name) == 1:
		p.readUnknown(word)
	case hasValue && takesSeveral:
		p.addFlag(first, word[:2], name[1:], value)
	case hasValue || len(matchLongFlags(name)) > 0:
		p.readLongFlag(word)
	case prefix.valueCount != 0:
		p.addFlag(prefix, "-"+prefix.long, name[len(prefix.long):])
	case takesSeveral:
		p.addFlag(first, word[:2], name[1:])
	case first.short == "":
		p.readUnknown(word)
	default:
		p.readJoinedFlags(word)
	}
}

// readJoinedFlags reads -dn and -dp4.
func (p *flagParser) readJoinedFlags(word string) {
	for i := 1; i < len(word); i++ {
		flag := findShortFlag(word[i : i+1])
		if flag.short == "" {
			p.readUnknown(word[i:])
			return
		}
		p.addFlag(flag, "-"+flag.short)
		if flag.valueCount != 0 && i+1 < len(word) {
			p.current.addValue(word[i+1:])
			return
		}
	}
}

// findShortFlag returns the zero runFlag for an unknown name.
func findShortFlag(name string) runFlag {
	if at := slices.IndexFunc(runFlags, func(flag runFlag) bool { return flag.short == name }); at >= 0 {
		return runFlags[at]
	}
	return runFlag{}
}

// matchLongFlags returns the flag that has the name, or else those that it abbreviates.
func matchLongFlags(raw string) (matches []runFlag) {
	name := strings.TrimPrefix(strings.TrimPrefix(raw, "-"), "-")
	for _, flag := range runFlags {
		if flag.long != "" && flag.long == name {
			return []runFlag{flag}
		}
		if flag.long != "" && strings.HasPrefix(flag.long, name) {
			matches = append(matches, flag)
		}
	}
	return matches
}

// findLongPrefix returns the longest long flag that text starts with and that at least two more characters follow.
func findLongPrefix(text string) (longest runFlag) {
	for _, flag := range runFlags {
		if len(flag.long) > len(longest.long) && len(text) >= len(flag.long)+2 && strings.HasPrefix(text, flag.long) {
			longest = flag
		}
	}
	return longest
}

func isFlagToken(word string) bool {
	if _, err := strconv.ParseFloat(word, 64); err == nil || len(word) < 2 || word[0] != '-' {
		return false
	}
	raw, _, _ := strings.Cut(word, "=")
	return cmp.Or(findShortFlag(raw[1:]), findShortFlag(word[1:2]), findLongPrefix(word[1:])).short != "" || len(matchLongFlags(raw)) > 0
}

func stripQuotes(word string) string {
	if len(word) > 1 && word[0] == '"' && strings.Index(word[1:], `"`) == len(word)-2 {
		return word[1 : len(word)-1]
	}
	return word
}

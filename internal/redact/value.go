package redact

import (
	"fmt"
	"log/slog"
	"reflect"
	"strings"
)

// Value returns a deep copy of value in which every string is redacted, except under the keys in identifierKeys.
// Map keys and unexported fields are copied as they are.
func (s *Set) Value[T any](value T) T {
	if replacer := s.getReplacer(); replacer != nil {
		redactInPlace(reflect.ValueOf(&value).Elem(), replacer)
	}
	return value
}

// ReplaceAttr is for slog.HandlerOptions. It applies Value to the message and to each attribute.
func (s *Set) ReplaceAttr(_ []string, attr slog.Attr) slog.Attr {
	if attr.Key == slog.LevelKey || isExempt(attr.Key, reflect.ValueOf(attr.Value.Any())) {
		return attr
	}
	switch value := attr.Value.Any().(type) {
	case error:
		return slog.String(attr.Key, s.Text(value.Error()))
	case fmt.Stringer:
		if attr.Value.Kind() == slog.KindAny {
			return slog.String(attr.Key, s.Text(value.String()))
		}
	}
	return slog.Any(attr.Key, s.Value(attr.Value.Any()))
}

// redactInPlace modifies only the memory of value itself, and replaces what it refers to with a redacted copy.
func redactInPlace(value reflect.Value, replacer *strings.Replacer) {
	copyRedacted := func(original reflect.Value) reflect.Value {
		duplicate := reflect.New(original.Type()).Elem()
		duplicate.Set(original)
		redactInPlace(duplicate, replacer)
		return duplicate
	}
	if value.Kind() == reflect.Struct {
		for field, fieldValue := range value.Fields() {
			isVisible := field.IsExported() || field.Anonymous
			if isVisible && !fieldValue.IsZero() && !isExempt(getJSONKey(field), fieldValue) {
				redactInPlace(fieldValue, replacer)
			}
		}
		return
	}
	if !value.CanSet() || value.IsZero() {
		return
	}
	switch value.Kind() {
	case reflect.String:
		value.SetString(replacer.Replace(value.String()))
	case reflect.Interface:
		value.Set(copyRedacted(value.Elem()))
	case reflect.Pointer:
		value.Set(copyRedacted(value.Elem()).Addr())
	case reflect.Slice:
		if value.Type().Elem().Kind() == reflect.Uint8 {
			return
		}
		value.Set(reflect.AppendSlice(reflect.MakeSlice(value.Type(), 0, value.Len()), value))
		fallthrough
	case reflect.Array:
		for _, element := range value.Seq2() {
			redactInPlace(element, replacer)
		}
	case reflect.Map:
		duplicate := reflect.MakeMapWithSize(value.Type(), value.Len())
		for key, element := range value.Seq2() {
			// Only a map of any is a record. The keys of another map are data, such as job names.
			if element.Kind() != reflect.Interface || !isExempt(key.String(), element) {
				element = copyRedacted(element)
			}
			duplicate.SetMapIndex(key, element)
		}
		value.Set(duplicate)
	default:
	}
}

func getJSONKey(field reflect.StructField) string {
	if key, _, _ := strings.Cut(field.Tag.Get("json"), ","); key != "" && key != "-" {
		return key
	}
	return field.Name
}

package view

import (
	"encoding/json"
	"fmt"
	"regexp"
	"unicode/utf8"

	"sigs.k8s.io/yaml"
)

// unescaped matches the control and direction characters that encoding/json leaves as they are.
var unescaped = regexp.MustCompile(`[\x{7f}-\x{9f}\x{61c}\x{200e}\x{200f}\x{202a}-\x{202e}\x{2066}-\x{2069}]`)

// JSON encodes a value, indented, with an escape for every character that a terminal would obey.
func JSON[T any](value T) ([]byte, error) {
	data, err := json.MarshalIndent(value, "", "  ")
	return unescaped.ReplaceAllFunc(append(data, '\n'), func(char []byte) []byte {
		r, _ := utf8.DecodeRune(char)
		return fmt.Appendf(nil, `\u%04x`, r)
	}), err
}

// YAML encodes a value without loss. yaml.Marshal would refuse or fold the controls that JSON escapes.
// Direction characters stay, so a terminal needs CleanLines.
func YAML[T any](value T) ([]byte, error) {
	data, err := JSON(value)
	if err != nil {
		return nil, err
	}
	return yaml.JSONToYAML(data)
}

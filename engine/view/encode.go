package view

import (
	"bytes"
	"encoding/json"
	"fmt"
	"unicode/utf8"

	"sigs.k8s.io/yaml"
)

// JSON encodes a value, indented, with an escape for every character that a terminal would obey.
func JSON[T any](value T) ([]byte, error) {
	data, err := json.MarshalIndent(value, "", "  ")
	var out []byte
	for {
		i := bytes.IndexFunc(data, func(r rune) bool { return r >= 0x7f && obeyed(r) }) // those below are escaped already
		if i < 0 {
			return append(append(out, data...), '\n'), err
		}
		r, size := utf8.DecodeRune(data[i:])
		out, data = fmt.Appendf(append(out, data[:i]...), `\u%04x`, r), data[i+size:]
	}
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

package manifest

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// The decoder is encoding/json/v2, which Go 1.26 has only behind GOEXPERIMENT. Unlike encoding/json,
// it gives an error's full path, refuses repeated keys and lets quantities be checked before they
// are parsed. It also reads a dumped pod in about 60% of the time.

// lenient leaves repeated keys to the decoding of each object, which can name that object.
var lenient = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

// json reads objects, Lists and arrays, one after another.
func (r *reader) json(text *bufio.Reader, in *meter) error {
	s := jsonStream{r, jsontext.NewDecoder(text, lenient), in}
	var err error
	for err == nil && !r.full() {
		if s.dec.PeekKind() == '[' {
			err = s.items(nil)
		} else {
			err = s.top()
		}
	}
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		unread := s.dec.UnreadBuffer()
		ahead, _ := text.Peek(text.Buffered())
		at := min(max(0, int(syntax.ByteOffset-s.dec.InputOffset())), len(unread))
		return fmt.Errorf("line %d: not valid JSON: %w", 1+in.lines-countLines(ahead)-countLines(unread[at:]), syntax.Err)
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

func countLines(text []byte) int { return bytes.Count(text, []byte{'\n'}) }

type jsonStream struct {
	*reader
	dec *jsontext.Decoder
	in  *meter
}

// top reads one outermost object. It hands over a List's items as they come, since a dump
// can be far larger than the model that is made of it.
func (s jsonStream) top() error {
	s.in.piece = 0
	if s.dec.PeekKind() != '{' {
		value, err := s.dec.ReadValue()
		if err == nil {
			s.object(value, 0, nil)
		}
		return err
	}
	_, err := s.dec.ReadToken()
	members, isList := []byte{'{'}, false
	whole := func() []byte { return append(bytes.Clone(bytes.TrimSuffix(members, []byte{','})), '}') }
	for err == nil && s.dec.PeekKind() != '}' {
		var name, value jsontext.Value
		if name, err = s.dec.ReadValue(); err != nil {
			break
		}
		if name = name.Clone(); string(name) == `"items"` && s.dec.PeekKind() == '[' {
			var list header
			if err = json.Unmarshal(whole(), &list, lenient); err == nil {
				isList, err = true, s.items(&list)
			}
		} else if value, err = s.dec.ReadValue(); err == nil {
			members = fmt.Appendf(members, "%s:%s,", []byte(name), []byte(value))
		}
	}
	if err == nil {
		_, err = s.dec.ReadToken()
	}
	if err == nil && !isList {
		s.object(whole(), 0, nil)
	}
	return err
}

func (s jsonStream) items(list *header) error {
	_, err := s.dec.ReadToken()
	for err == nil && s.dec.PeekKind() != ']' {
		var item jsontext.Value
		s.in.piece = 0
		if item, err = s.dec.ReadValue(); err == nil {
			s.object(item, 0, list)
		}
	}
	if err == nil {
		_, err = s.dec.ReadToken()
	}
	return err
}

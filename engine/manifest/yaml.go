package manifest

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// cutBytes is the size from which a file is cut into pieces. The parser's tree takes some
// 30 times the text, and `kubectl get -o yaml` writes a whole cluster as one document.
const cutBytes = 128 << 10

var (
	documentMark = regexp.MustCompile(`^---(\s|$)`)
	anchorMark   = regexp.MustCompile(`[:\-\[,]\s*&\w`)
)

// yaml cuts text between documents and between the items of a List, and parses each piece.
func (r *reader) yaml(text *bufio.Reader, in *meter) error {
	var (
		piece []byte
		// offset turns a line of piece into a line of the file, and start is where its last document begins.
		offset, start int
		// head is a List up to its "items:", which every piece of it repeats, and dash what opens an item.
		head, dash []byte
		// anchored is true once later items might refer to earlier ones.
		anchored bool
		conv     = &converter{budget: maxAliasBytes}
	)
	lines := bufio.NewScanner(text)
	lines.Buffer(nil, maxPieceBytes)
	for n := 0; lines.Scan() && !r.full(); n++ {
		// Files that were joined with cat keep their byte-order marks.
		line := bytes.TrimPrefix(lines.Bytes(), []byte("\ufeff"))
		content := bytes.TrimLeft(line, " ")
		opensDocument := bytes.HasPrefix(line, []byte("---")) && documentMark.Match(line)
		switch {
		case opensDocument:
			head, dash, anchored = nil, nil, false
		case len(content) == 0 || content[0] == '#':
		case head != nil && dash == nil && bytes.HasPrefix(content, []byte("- ")):
			dash = bytes.Clone(line[:len(line)-len(content)+2])
		case len(content) == len(line) && content[0] != '-':
			head, dash = nil, nil
		}
		if len(piece) > cutBytes && (opensDocument || dash != nil && !anchored && bytes.HasPrefix(line, dash)) {
			if err := r.yamlPiece(piece, offset, conv); err != nil {
				return err
			}
			piece, offset, start, in.piece = append(piece[:0], head...), n-countLines(head), 0, 0
		}
		if opensDocument {
			start = len(piece)
		}
		piece = append(append(piece, line...), '\n')
		if string(bytes.TrimRight(line, " ")) == "items:" {
			head = bytes.Clone(piece[start:])
		}
		anchored = anchored || bytes.IndexByte(line, '&') >= 0 && anchorMark.Match(line)
	}
	if err := lines.Err(); errors.Is(err, bufio.ErrTooLong) {
		return errPieceSize
	} else if err != nil {
		return err
	}
	return r.yamlPiece(piece, offset, conv)
}

func (r *reader) yamlPiece(piece []byte, offset int, conv *converter) error {
	dec := yaml.NewDecoder(bytes.NewReader(piece))
	for {
		var doc yaml.Node
		err := dec.Decode(&doc)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			err = r.yamlDocument(doc.Content[0], offset, conv)
		}
		if err != nil {
			return diagnose(err, piece, offset)
		}
	}
}

func (r *reader) yamlDocument(root *yaml.Node, offset int, conv *converter) error {
	if root.Tag == "!!null" {
		return nil
	}
	var list *header
	objects := []*yaml.Node{root}
	if root.Kind == yaml.SequenceNode {
		objects = root.Content
	} else if items := member(root, "items"); items.Kind == yaml.SequenceNode {
		objects, list = items.Content, &header{APIVersion: member(root, "apiVersion").Value, Kind: member(root, "kind").Value}
	}
	for _, n := range objects {
		data, err := conv.convert(n)
		if err != nil {
			return err
		}
		if v := conv.letter; v != nil {
			r.notef("%s:%d: %s is read as text here, but kubectl reads it as true or false: quote it", r.file, offset+v.Line, v.Value)
		}
		r.object(data, offset+n.Line, list)
	}
	return nil
}

// member returns the value of a mapping's key, or an empty node.
func member(n *yaml.Node, key string) *yaml.Node {
	for i := 0; n.Kind == yaml.MappingNode && i < len(n.Content); i += 2 {
		if n.Content[i].Value == key {
			return n.Content[i+1]
		}
	}
	return &yaml.Node{}
}

var (
	errorLine = regexp.MustCompile(`^line (\d+): `)
	// The parser's own words for these name a symptom, often on another line.
	usualCauses = []struct {
		mark *regexp.Regexp
		text string
	}{
		{regexp.MustCompile(`(?m)^[^#"'\n]*\{\{`), unrendered},
		{regexp.MustCompile(`(?m)^(<{7}|>{7}) `), "this is a merge conflict marker: resolve the conflict"},
		{regexp.MustCompile(`(?m)^[ -]*\t[ \t]*[^\s#]`), "a tab indents this line, and YAML allows only spaces"},
		{regexp.MustCompile(`(?m)^[^#"'\n]*\x{a0}`), "this line has a no-break space, as text copied from a web page does: use plain spaces"},
		{regexp.MustCompile("(?m)^```"), "this is a Markdown fence: remove it"},
		{regexp.MustCompile(`(?m)^\s*//`), "neither JSON nor YAML has // comments"},
	}
)

const unrendered = "this is an unrendered template: pipe it through `helm template` or its own tool first"

// diagnose gives a parser's error the line of the file, and names a usual cause from there on.
func diagnose(err error, piece []byte, offset int) error {
	text, line := strings.TrimPrefix(err.Error(), "yaml: "), 0
	if m := errorLine.FindStringSubmatch(text); m != nil {
		line, _ = strconv.Atoi(m[1])
		text = text[len(m[0]):]
	}
	if strings.Contains(text, "UTF-8") || strings.Contains(text, "control characters") {
		return fmt.Errorf("not YAML or JSON in UTF-8 (%s): save it as UTF-8", text)
	}
	text = "not valid YAML: " + text
	if line > 0 {
		text = fmt.Sprintf("line %d: %s", offset+line, text)
	}
	for _, cause := range usualCauses {
		for _, at := range cause.mark.FindAllIndex(piece, 100) {
			if n := 1 + countLines(piece[:at[0]]); n >= line-2 {
				return fmt.Errorf("line %d: %s (%s)", offset+n, cause.text, text)
			}
		}
	}
	return errors.New(text)
}

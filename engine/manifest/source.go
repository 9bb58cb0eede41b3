// Package manifest reads Kubernetes files into the model of package cluster, and rewrites
// Karpenter's older APIs as today's. It stands in for the API server and the workload
// controllers: it defaults, validates and makes pods. It decides nothing about nodes.
package manifest

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// The limits on input. Kubernetes supports 150,000 pods, and stores no object over 1.5 MiB.
const (
	maxInputBytes = 4 << 30
	// maxPieceBytes bounds what is parsed at once: one object, or a YAML List with anchors.
	maxPieceBytes = 32 << 20
	// maxAliasBytes bounds what the YAML aliases of one file expand to.
	maxAliasBytes = 64 << 20
	maxPods       = 1_000_000
)

var (
	errInputSize = fmt.Errorf("the input is larger than the limit of %d GiB", maxInputBytes>>30)
	errPieceSize = fmt.Errorf("one document is larger than the limit of %d MiB", maxPieceBytes>>20)
)

// Input names what to read.
type Input struct {
	// Paths are files, folders, or "-" for Stdin.
	Paths []string
	Stdin io.Reader
	// Namespace is that of objects that name none; "default" if empty.
	Namespace string
}

// reader hands each object of an Input to visit, in order. Only one piece is in memory at a time.
type reader struct {
	*report
	visit func(*document)
	// file is being read; inFolder is true if the user did not name it.
	file     string
	inFolder bool
	bytes    int64
}

func read(in Input, rep *report, visit func(*document)) {
	r := &reader{report: rep, visit: visit}
	for _, path := range in.Paths {
		if path == "-" {
			r.file, r.inFolder = "standard input", false
			r.fail(r.stream(in.Stdin))
		} else {
			r.fail(r.path(path))
		}
	}
}

func (r *reader) path(root string) error {
	info, err := os.Stat(root)
	if err != nil {
		return fmt.Errorf("cannot read %s: %w", root, errors.Unwrap(err))
	}
	if r.inFolder = info.IsDir(); !r.inFolder {
		return r.open(root)
	}
	found := false
	// The separator makes WalkDir follow a root that is a symbolic link.
	start := root + string(filepath.Separator)
	err = filepath.WalkDir(start, func(path string, e fs.DirEntry, err error) error {
		switch {
		case err != nil || path == start:
			return err
		case strings.HasPrefix(e.Name(), "."):
			if e.IsDir() {
				return fs.SkipDir
			}
		case !e.IsDir() && slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(path))):
			found = true
			r.fail(r.open(path))
		}
		return nil
	})
	if err == nil && !found {
		return fmt.Errorf("%s holds no .yaml, .yml or .json file", root)
	}
	return err
}

func (r *reader) open(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	if info, err := f.Stat(); err == nil && r.bytes+info.Size() > maxInputBytes {
		return fmt.Errorf("%s: %w", path, errInputSize)
	}
	r.file = path
	return r.stream(f)
}

// A YAML flow mapping or a Helm template may open with a brace too, but not with a quoted key.
var opensJSON = regexp.MustCompile(`^\s*(\[\s*)?\{\s*"`)

func (r *reader) stream(raw io.Reader) error {
	in := &meter{r: transform.NewReader(raw, unicode.BOMOverride(transform.Nop)), total: &r.bytes}
	text := bufio.NewReaderSize(in, 64<<10)
	head, err := text.Peek(4 << 10)
	switch {
	case err != nil && !errors.Is(err, io.EOF):
	case opensJSON.Match(head):
		err = r.json(text, in)
	default:
		err = r.yaml(text, in)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", r.file, err)
	}
	return nil
}

// meter enforces the limits on size. Whoever reads through it zeroes piece between pieces.
type meter struct {
	r     io.Reader
	total *int64
	piece int
	lines int
}

func (m *meter) Read(p []byte) (int, error) {
	switch {
	case *m.total > maxInputBytes:
		return 0, errInputSize
	case m.piece > maxPieceBytes:
		return 0, errPieceSize
	}
	n, err := m.r.Read(p)
	*m.total += int64(n)
	m.piece += n
	m.lines += countLines(p[:n])
	return n, err
}

// object takes one JSON value, which it does not keep. list is the List around it, or nil.
func (r *reader) object(data jsontext.Value, line int, list *header) {
	if r.full() {
		return
	}
	d := &document{file: r.file, line: line, data: data}
	if data.Kind() != '{' {
		if !r.inFolder {
			r.fail(d.errorf("this is not a Kubernetes object: it has no apiVersion, kind and metadata"))
		}
		return
	}
	if err := json.Unmarshal(data, &d.header, lenient); err != nil {
		r.fail(d.explain(err))
		return
	}
	if list != nil && d.Kind == "" { // the API server leaves the kind off the items of a PodList
		d.APIVersion, d.Kind = list.APIVersion, strings.TrimSuffix(list.Kind, "List")
	}
	switch {
	case strings.HasSuffix(d.Kind, "List"):
		for _, item := range d.Items {
			r.object(item, line, &d.header)
		}
	case d.Kind != "":
		r.visit(d)
	case r.inFolder && d.Metadata.Name == "":
		r.notef("%s: skipped, since it holds no Kubernetes object", r.file)
	default:
		r.fail(d.errorf("kind is missing, so this is not a Kubernetes object"))
	}
}

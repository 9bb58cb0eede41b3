package manifest

import (
	"fmt"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"go.yaml.in/yaml/v3"
)

// maxDepth is far beyond any real object. It ends an alias that holds itself.
const maxDepth = 500

// converter writes YAML trees as JSON. It reads scalars as kubectl does, except that y and n
// stay text: N is a VM family.
type converter struct {
	out []byte
	// budget is how many more bytes aliases may expand to; aliases counts those being expanded.
	budget, aliases int
	// letter is the last object's first y or n without quotes, or nil.
	letter *yaml.Node
}

// convert returns JSON that is valid until the next call.
func (c *converter) convert(n *yaml.Node) (jsontext.Value, error) {
	c.out, c.letter = c.out[:0], nil
	err := c.value(n, 0)
	return c.out, err
}

// enter accounts for a node, and calls use with it or with what it is an alias of.
func (c *converter) enter(n *yaml.Node, depth int, use func(*yaml.Node) error) error {
	if n.Kind == yaml.AliasNode {
		c.aliases++
		defer func() { c.aliases-- }()
		n = n.Alias
	}
	if c.aliases > 0 {
		c.budget -= len(n.Value) + 8*(1+len(n.Content))
	}
	switch {
	case c.budget < 0:
		return fmt.Errorf("line %d: aliases expand past the limit of %d MiB", n.Line, maxAliasBytes>>20)
	case depth > maxDepth:
		return fmt.Errorf("line %d: nested past the limit of %d levels, or an alias holds itself", n.Line, maxDepth)
	}
	return use(n)
}

func (c *converter) value(n *yaml.Node, depth int) error {
	return c.enter(n, depth, func(n *yaml.Node) error {
		switch n.Kind {
		case yaml.MappingNode:
			c.out = append(c.out, '{')
			defer c.close('}')
			return c.members(n, depth, nil)
		case yaml.SequenceNode:
			c.out = append(c.out, '[')
			defer c.close(']')
			for _, item := range n.Content {
				if err := c.value(item, depth+1); err != nil {
					return err
				}
				c.out = append(c.out, ',')
			}
			return nil
		}
		return c.scalar(n)
	})
}

func (c *converter) close(bracket byte) {
	if last := len(c.out) - 1; c.out[last] == ',' {
		c.out = c.out[:last]
	}
	c.out = append(c.out, bracket)
}

// members writes a mapping's keys but those in taken, and then what it merges with <<.
// taken is nil unless n is itself being merged.
func (c *converter) members(n *yaml.Node, depth int, taken map[string]bool) error {
	var merged []*yaml.Node
	for i := 0; i < len(n.Content); i += 2 {
		key, value := n.Content[i], n.Content[i+1]
		if key.Kind == yaml.AliasNode {
			key = key.Alias
			c.budget -= len(key.Value)
		} else if c.aliases > 0 {
			c.budget -= len(key.Value)
		}
		switch {
		case key.Kind != yaml.ScalarNode:
			return fmt.Errorf("line %d: a key is not plain text", key.Line)
		case key.Tag == "!!merge" && value.Kind == yaml.SequenceNode:
			merged = append(merged, value.Content...)
		case key.Tag == "!!merge":
			merged = append(merged, value)
		case !taken[key.Value]:
			c.text(key.Value)
			c.out = append(c.out, ':')
			if err := c.value(value, depth+1); err != nil {
				return err
			}
			c.out = append(c.out, ',')
		}
	}
	if taken == nil && merged != nil {
		taken = map[string]bool{}
	}
	for i := 0; taken != nil && i < len(n.Content); i += 2 {
		taken[n.Content[i].Value] = true
	}
	for _, source := range merged {
		err := c.enter(source, depth+1, func(m *yaml.Node) error {
			if m.Kind != yaml.MappingNode {
				return fmt.Errorf("line %d: << can merge only a mapping", source.Line)
			}
			return c.members(m, depth+1, taken)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *converter) text(s string) {
	c.out, _ = jsontext.AppendQuote(c.out, s) // the parser has refused bad UTF-8
}

func (c *converter) scalar(n *yaml.Node) error {
	switch n.Tag {
	case "!!null":
		c.out = append(c.out, "null"...)
		return nil
	case "!!bool", "!!int", "!!float":
		var v any
		if n.Decode(&v) == nil {
			if data, err := json.Marshal(v); err == nil {
				c.out = append(c.out, data...)
				return nil
			}
		}
		return fmt.Errorf("line %d: %s is no value that Kubernetes takes", n.Line, n.Value)
	}
	if n.Style == 0 {
		switch n.Value {
		case "yes", "Yes", "YES", "on", "On", "ON":
			c.out = append(c.out, "true"...)
			return nil
		case "no", "No", "NO", "off", "Off", "OFF":
			c.out = append(c.out, "false"...)
			return nil
		case "y", "Y", "n", "N":
			if c.letter == nil {
				c.letter = n
			}
		}
	}
	c.text(n.Value)
	return nil
}

package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"gopkg.in/yaml.v3"
)

// readYAML reads keys written with dots, nested, or both. Values are taken as
// typed, so 3.10 and 010 mean what they would in a properties file.
func readYAML(path string) (Properties, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	values := Properties{}
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return values, nil
		} else if err != nil && strings.Contains(err.Error(), "unknown anchor") {
			// The library would repeat the value, which may be a password.
			return nil, fmt.Errorf("%s: a value begins with * and names no anchor: put it in quotes", path)
		} else if err != nil {
			return nil, fmt.Errorf("%s: %s", path, strings.TrimPrefix(err.Error(), "yaml: "))
		}
		if root := document.Content[0]; root.Kind == yaml.MappingNode {
			err = flatten(root, "", values)
		} else if root.Tag != "!!null" {
			err = fmt.Errorf("line %d: expected KEY: VALUE; a file of KEY=VALUE lines must be named .properties", root.Line)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
	}
}

func flatten(mapping *yaml.Node, prefix string, into Properties) error {
	for i := 0; i < len(mapping.Content); i += 2 {
		name, node := mapping.Content[i], mapping.Content[i+1]
		key := prefix + name.Value
		if node.Kind == yaml.MappingNode {
			if lookup(key) != nil && Sensitive(key) { // what follows is a password, and no key to name in an error
				return fmt.Errorf("line %d: %s must be a value: put it in quotes", name.Line, key)
			}
			if err := flatten(node, key+".", into); err != nil {
				return err
			}
			continue
		}
		text, ok := yamlText(node)
		switch {
		case lookup(key) == nil:
			return fmt.Errorf("line %d: %s", name.Line, Finding{Key: key, Reason: "No such setting.", Remedy: suggestion(key)})
		case into.has(key):
			return fmt.Errorf("line %d: %s is set twice", name.Line, key)
		case !ok:
			return fmt.Errorf("line %d: %s must be a value or a list of values", name.Line, key)
		}
		if key == "super.users" && node.Kind == yaml.SequenceNode { // names may hold commas
			text, _ = joinScalars(node.Content, ";")
		}
		into[key] = text
	}
	return nil
}

func yamlText(node *yaml.Node) (string, bool) {
	if node.Kind == yaml.SequenceNode {
		return joinScalars(node.Content, ",")
	}
	return joinScalars([]*yaml.Node{node}, "")
}

func joinScalars(nodes []*yaml.Node, separator string) (string, bool) {
	items := make([]string, len(nodes))
	for i, node := range nodes {
		if node.Kind == yaml.AliasNode {
			node = node.Alias
		}
		if node.Kind != yaml.ScalarNode {
			return "", false
		}
		if node.Tag != "!!null" {
			items[i] = node.Value
		}
	}
	return strings.Join(items, separator), true
}

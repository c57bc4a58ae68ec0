package config

import (
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"strings"
)

// Sources are where settings come from. Later fields override earlier ones.
type Sources struct {
	File      string   // YAML if it ends in .yaml or .yml, else properties; may be empty
	Environ   []string // as os.Environ gives it
	Overrides []string // KEY=VALUE
}

// Load reads and checks the settings of one broker.
func Load(src Sources) (*Broker, error) {
	values, err := Read(src)
	if err != nil {
		return nil, err
	}
	b, err := New(values)
	if err == nil && b.ZookeeperConnect == "" {
		return nil, errors.New("zookeeper.connect is not set: give ZooKeeper's HOST:PORT, such as localhost:2181")
	}
	return b, err
}

// Read gathers settings without expanding or checking their values.
func Read(src Sources) (Properties, error) {
	values := Properties{}
	if src.File != "" {
		read := ReadProperties
		if ext := strings.ToLower(filepath.Ext(src.File)); ext == ".yaml" || ext == ".yml" {
			read = readYAML
		}
		var err error
		if values, err = read(src.File); err != nil {
			return nil, err
		}
	}
	environ, err := withFilesRead(src.Environ)
	if err != nil {
		return nil, err
	}
	maps.Copy(values, fromEnvironment(environ))
	for i, override := range src.Overrides {
		key, text, ok := strings.Cut(override, "=")
		key = strings.TrimSpace(key)
		if !ok || key == "" {
			return nil, fmt.Errorf("override %d is not KEY=VALUE", i+1)
		}
		values[key] = text
	}
	addJavaTLS(values, src.Environ)
	forgetProvidedVariables(values)
	return values, nil
}

package image

import (
	"cmp"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/zurau-mq/zurau/broker/config"
)

// A container is what the entry point works out from the variables, the command and the files.
type container struct {
	root      string
	variables map[string]string
	args      []string
	// given are the user's settings. added are those that the image supplies.
	given, added        config.Properties
	settingsPath        string
	overrides, dataDirs []string
	scramUsers          []user
	faults              error
}

func newContainer(root string, environ, args []string) (*container, error) {
	b := &container{root: root, variables: map[string]string{}, args: args, added: config.Properties{}}
	for _, variable := range environ {
		name, text, _ := strings.Cut(variable, "=")
		b.variables[name] = text
	}
	if len(args) == 0 {
		b.args = []string{"broker"}
	}
	takesSettings := slices.Contains([]string{"broker", "check", "recover", "kafka-server-start", "kafka-server-start.sh"}, filepath.Base(b.args[0]))
	if takesSettings {
		b.settingsPath, b.overrides = b.settingsFile(), overridesIn(b.args)
	}
	var err error
	if b.given, err = config.Read(config.Sources{File: b.settingsPath, Environ: environ, Overrides: b.overrides}); err != nil {
		return nil, err
	}
	if b.dataDirs, err = b.findData(); err != nil {
		return nil, err
	}
	if takesSettings {
		b.add("log.dirs", b.dataDirs[0])
		b.addListeners()
		b.addConfluentStores()
		b.addBitnamiStores()
		b.addBitnamiUsers()
		b.checkBitnamiZooKeeper()
	}
	return b, b.faults
}

// settingsFile is the command's FILE. One that is mounted where Bitnami reads it becomes that.
func (b *container) settingsFile() string {
	for _, arg := range b.args[1:] {
		if info, err := os.Stat(arg); err == nil && !info.IsDir() {
			return arg
		}
	}
	file := b.bitnamiFile("server.properties")
	if file != "" {
		b.args = slices.Insert(slices.Clone(b.args), 1, file)
	}
	return file
}

func overridesIn(args []string) (overrides []string) {
	for i, arg := range args[1:] {
		if pair, joined := strings.CutPrefix(arg, "--override="); joined {
			overrides = append(overrides, pair)
		} else if args[i] == "--override" {
			overrides = append(overrides, arg)
		}
	}
	return overrides
}

// take returns a variable that is no setting, from NAME_FILE if that is set, and hides it from the broker.
func (b *container) take(name string) string {
	text, file := b.variables[name], b.variables[name+"_FILE"]
	delete(b.variables, name)
	delete(b.variables, name+"_FILE")
	if file != "" {
		var err error
		text, err = config.ReadVariableFile(name+"_FILE", file)
		b.faults = errors.Join(b.faults, err)
	}
	return text
}

// add supplies a setting that the user has not given.
func (b *container) add(key, text string) {
	if text != "" && b.given[key] == "" {
		b.added[key] = text
	}
}

// addFromFile is add for a secret, which the broker then reads for itself.
func (b *container) addFromFile(key, file string) {
	if b.given[key] == "" {
		b.add(key+".file", file)
	}
}

func (b *container) setting(key string) string { return cmp.Or(b.added[key], b.given[key]) }

// environ is the environment of the command.
func (b *container) environ() (environ []string) {
	variables := maps.Clone(b.variables)
	for key, text := range b.added {
		variables[config.VariableFor("ZURAU_", key)] = text
	}
	for name, text := range variables {
		environ = append(environ, name+"="+text)
	}
	return environ
}

// addListeners listens on all interfaces: publishing a port is what exposes it. As in Confluent's
// image the ports are the advertised ones, and as in Bitnami's 9092.
func (b *container) addListeners() {
	listeners := "PLAINTEXT://:" + cmp.Or(b.given["port"], "9092")
	if advertised := b.given["advertised.listeners"]; advertised != "" && b.variables["KAFKA_CFG_ADVERTISED_LISTENERS"] == "" {
		listeners = regexp.MustCompile(`://[^,]*:`).ReplaceAllString(advertised, "://:")
	}
	b.add("listeners", listeners)
	if _, set := b.given["http.listener"]; !set && !strings.Contains(b.setting("listeners"), ":8080") {
		b.add("http.listener", ":8080")
		b.variables[config.ImageHTTPVariable] = "true"
	}
}

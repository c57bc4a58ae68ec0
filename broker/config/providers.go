package config

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/text/encoding/unicode"
)

// A value may hold placeholders, ${PROVIDER:KEY} or ${PROVIDER:PATH:KEY}. config.providers lists
// the providers' names, and config.providers.NAME.class says which of Kafka's three each is.

const (
	providersKey = "config.providers"
	// permittedProvidersKey stands for the Java property that limits the providers' classes.
	permittedProvidersKey = "automatic.config.providers"

	fileProvider      = "org.apache.kafka.common.config.provider.FileConfigProvider"
	directoryProvider = "org.apache.kafka.common.config.provider.DirectoryConfigProvider"
	envProvider       = "org.apache.kafka.common.config.provider.EnvVarConfigProvider"

	// maxNamedBytes bounds a file that a setting names.
	maxNamedBytes = 16 << 20
)

var placeholder = regexp.MustCompile(`\$\{([^}]*?):(?:([^}]*?):)?([^}]*?)\}`)

func providerSettings() []*setting {
	const section = "Config providers"
	return []*setting{
		{Key: providersKey, kind: kmsg.ConfigTypeList, mode: dynamic, nullable: true, unlisted: true, section: section, help: "The names of the providers that expand placeholders."},
		{
			Key: permittedProvidersKey, kind: kmsg.ConfigTypeList, nullable: true, unlisted: true, own: true, section: section,
			help: "The classes that providers may have, or none; any unless set. org.apache.kafka.automatic.config.providers in KAFKA_OPTS sets this too.",
		},
	}
}

// providerSetting is the row of a provider's class or parameter. Another class's parameter may be a password.
func providerSetting(key string) *setting {
	s := &setting{Key: key, kind: kmsg.ConfigTypePassword, mode: dynamic, nullable: true}
	if strings.HasSuffix(key, ".class") {
		s.kind = kmsg.ConfigTypeString
	}
	return s
}

// IsProviderKey reports whether a setting declares or configures providers.
func IsProviderKey(key string) bool {
	return key == providersKey || key == permittedProvidersKey || strings.HasPrefix(key, providersKey+".")
}

// Expand gives the values with their placeholders replaced, by the providers that they declare.
// A value with a placeholder that nothing expands is kept as it is, and has a fault under its key.
// Kafka would use such a value as it stands, and so take the placeholder's text for a password.
func Expand(values Properties) (expanded Properties, faults map[string]error) {
	expanded, faults = Properties{}, map[string]error{}
	p := newProviders(values)
	for key, text := range values {
		result, err := p.expand(text)
		if err != nil {
			result, faults[key] = text, err
		}
		expanded[key] = result
	}
	return expanded, faults
}

// expandFile is Expand for a broker's own settings. A plug-in's keys are read by nobody,
// so their placeholders do not count.
func expandFile(values Properties) (expanded Properties, blockers []Finding) {
	expanded, faults := Expand(values)
	for _, key := range slices.Sorted(maps.Keys(faults)) {
		if lookup(key) != nil {
			blockers = append(blockers, unexpanded(key, faults[key]))
		}
	}
	return expanded, blockers
}

func unexpanded(key string, fault error) Finding {
	return Finding{key, Blocking, fault.Error() + ".", "Put that right, or write the value itself."}
}

// providers looks up placeholders. It reads each properties file once.
type providers struct {
	declared Properties
	files    map[string]Properties
}

// newProviders takes the declarations from layers of settings, weakest first.
func newProviders(layers ...Properties) providers {
	p := providers{declared: Properties{}, files: map[string]Properties{}}
	for _, layer := range layers {
		maps.Copy(p.declared, layer)
	}
	return p
}

// expand replaces the placeholders in text. Its error holds nothing that a provider has read.
func (p providers) expand(text string) (string, error) {
	var out strings.Builder
	for {
		at := placeholder.FindStringIndex(text)
		if at == nil {
			return out.String() + text, nil
		}
		parts := placeholder.FindStringSubmatch(text[at[0]:at[1]])
		found, err := p.find(parts[1], parts[2], parts[3])
		if err != nil {
			return "", fmt.Errorf("A placeholder cannot be expanded: %w", err)
		}
		out.WriteString(text[:at[0]])
		if text = text[at[1]:]; strings.HasPrefix(text, `"`) { // A quoted JAAS value cannot hold a file's last line break.
			found = strings.TrimRight(found, "\r\n")
		}
		out.WriteString(found)
	}
}

func (p providers) find(name, path, key string) (string, error) {
	if !slices.Contains(SplitList(p.declared[providersKey]), name) {
		// The name is not repeated: this may be a password that only looks like a placeholder.
		return "", errors.New("config.providers does not list the provider that its ${PROVIDER:...} names")
	}
	prefix := providersKey + "." + name + "."
	class := strings.TrimSpace(p.declared[prefix+"class"])
	if permitted, limited := p.declared[permittedProvidersKey]; limited && !slices.Contains(SplitList(permitted), class) {
		return "", fmt.Errorf("org.apache.kafka.%s does not permit the class of provider %s", permittedProvidersKey, name)
	}
	switch class {
	case envProvider:
		return findVariable(p.declared[prefix+"param.allowlist.pattern"], path, key)
	case fileProvider, directoryProvider:
		path, err := allowedPath(p.declared[prefix+"param.allowed.paths"], path)
		if err != nil {
			return "", err
		}
		if class == fileProvider {
			return p.findInFile(path, key)
		}
		if filepath.Base(key) != key {
			return "", fmt.Errorf("%q is not the name of a file in %s", key, path)
		}
		content, err := ReadNamedFile(filepath.Join(path, key))
		return string(content), err
	}
	return "", fmt.Errorf("Zurau cannot run Java plug-ins, so %sclass must be %s, %s or %s", prefix, fileProvider, directoryProvider, envProvider)
}

func findVariable(allowlist, path, name string) (string, error) {
	if path != "" {
		return "", errors.New("an environment variable is written ${PROVIDER:NAME}, without a path or a default")
	}
	if allowlist != "" {
		pattern, err := regexp.Compile("^(?:" + allowlist + ")$")
		if err != nil {
			return "", fmt.Errorf("allowlist.pattern: %w", err)
		}
		if !pattern.MatchString(name) {
			return "", fmt.Errorf("the provider's allowlist.pattern leaves out %s", name)
		}
	}
	text, ok := os.LookupEnv(name)
	if !ok {
		return "", fmt.Errorf("the environment has no variable %s", name)
	}
	return text, nil
}

// allowedPath gives the path to open, if it is under one of the allowed ones or none is listed.
func allowedPath(allowed, path string) (string, error) {
	if path == "" {
		return "", errors.New("this provider's placeholders are written ${PROVIDER:PATH:KEY}")
	}
	if allowed == "" {
		return path, nil
	}
	path = filepath.Clean(path)
	for _, root := range SplitList(allowed) {
		if rest, err := filepath.Rel(root, path); err == nil && filepath.IsAbs(root) && filepath.IsLocal(rest) {
			return path, nil
		}
	}
	return "", fmt.Errorf("%s is not under the provider's allowed.paths", path)
}

// findInFile reads a properties file, which for a provider is in UTF-8 and keeps its values' last spaces.
func (p providers) findInFile(path, key string) (string, error) {
	if p.files[path] == nil {
		content, err := ReadNamedFile(path)
		if err != nil {
			return "", err
		}
		if p.files[path], err = parseProperties(content, unicode.UTF8); err != nil {
			return "", fmt.Errorf("%s: %w", path, err)
		}
	}
	text, ok := p.files[path][key]
	if !ok {
		return "", fmt.Errorf("%s has no key %s", path, key)
	}
	return text, nil
}

// ReadNamedFile reads a file that a setting names. It refuses a pipe or a device, which could be read for ever.
func ReadNamedFile(path string) ([]byte, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() || info.Size() > maxNamedBytes {
		return nil, fmt.Errorf("%s is not a regular file of at most %d MiB", path, maxNamedBytes>>20)
	}
	return os.ReadFile(path)
}

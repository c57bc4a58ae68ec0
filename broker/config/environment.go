package config

import (
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"slices"
	"strings"
)

// strayMark, before a variable's name, makes the key under which a variable that names no
// setting is reported. Its value is not kept.
const strayMark = "$"

// ImageHTTPVariable is set where http.listener is the container image's default, and not the user's choice.
const ImageHTTPVariable = "ZURAU_IMAGE_HTTP"

// jaasProperty names the JAAS file to Java.
const jaasProperty = "java.security.auth.login.config"

var (
	// otherVariables are read by start scripts and tests, or set by Kubernetes and Docker for a service
	// called kafka or zurau. They are no misspelt settings.
	otherVariables = regexp.MustCompile(`_(OPTS|HOME|VERSION|SERVICE_HOST|SERVICE_PORT(_\w+)?|PORT_\d+_(TCP|UDP)(_[A-Z]+)?)$` +
		`|^KAFKA_(DEBUG|LIBS|JMX_\w+|LOG4J_\w+|TOOLS_LOG4J_\w+)$` +
		`|^KAFKA_(CUB_\w+|DATA_DIRS|ENABLE_KRAFT|ZOOKEEPER_CLIENT_CNXN_SOCKET|CONFLUENT_(SUPPORT|LICENSE|BALANCER|METRICS)_\w+)$` +
		`|^ZURAU_(BIN|IMAGE_HTTP|SCREENSHOTS|STARTER_WAITS|(TEST|BENCH|CHAOS|HARNESS|INTEROP)_\w+)$`)

	// javaProperties are the -D options of KAFKA_OPTS that stand for a setting.
	javaProperties = map[string]string{
		jaasProperty:                                  "sasl.jaas.file",
		"java.security.krb5.conf":                     "sasl.kerberos.krb5.conf",
		"java.security.krb5.realm":                    "sasl.kerberos.realm",
		"java.security.krb5.kdc":                      "sasl.kerberos.kdc",
		"zookeeper.sasl.client":                       "zookeeper.sasl.client",
		"zookeeper.sasl.clientconfig":                 "zookeeper.sasl.clientconfig",
		"zookeeper.sasl.client.username":              "zookeeper.sasl.client.username",
		"zookeeper.sasl.client.canonicalize.hostname": "zookeeper.sasl.client.canonicalize.hostname",
		"zookeeper.server.principal":                  "zookeeper.server.principal",
		"zookeeper.server.realm":                      "zookeeper.server.realm",
		"org.apache.kafka." + permittedProvidersKey:   permittedProvidersKey,
	}
)

// variablePrefixes begin the names of the variables that give settings, weakest first.
func variablePrefixes() []string { return []string{"KAFKA_", "KAFKA_CFG_", "ZURAU_"} }

// variableKey gives the prefix of a variable's name, or "", and the key that the rest spells.
// As in Kafka's images, _ is a dot, __ an underscore and ___ a hyphen.
func variableKey(name string) (prefix, key string) {
	for _, prefix := range slices.Backward(variablePrefixes()) {
		if rest, ok := strings.CutPrefix(name, prefix); ok {
			key = strings.NewReplacer("___", "-", "__", "_", "_", ".").Replace(strings.ToLower(rest))
			// Bitnami's image keeps the underscore in these listeners' names.
			joined := strings.NewReplacer(".name.sasl.ssl.", ".name.sasl_ssl.", ".name.sasl.plaintext.", ".name.sasl_plaintext.").Replace(key)
			if prefix == "KAFKA_CFG_" && lookup(joined) != nil {
				key = joined
			}
			return prefix, key
		}
	}
	return "", ""
}

// VariableFor is the name of the variable that gives a setting.
func VariableFor(prefix, key string) string {
	return prefix + strings.ToUpper(strings.NewReplacer("_", "__", "-", "___", ".", "_").Replace(key))
}

// givenByFile returns NAME, if a variable is NAME_FILE and NAME gives a setting.
func givenByFile(variable string) (name string, ok bool) {
	whole, _, _ := strings.Cut(variable, "=")
	name, ok = strings.CutSuffix(whole, "_FILE")
	_, key := variableKey(name)
	return name, ok && lookup(key) != nil
}

// withFilesRead replaces each NAME_FILE by NAME with that file's text, which overrides another NAME.
func withFilesRead(environ []string) ([]string, error) {
	var plain, read []string
	for _, variable := range environ {
		name, ok := givenByFile(variable)
		if !ok {
			plain = append(plain, variable)
		} else if whole, file, _ := strings.Cut(variable, "="); file != "" {
			text, err := ReadVariableFile(whole, file)
			if err != nil {
				return nil, err
			}
			read = append(read, name+"="+text)
		}
	}
	return append(plain, read...), nil
}

// ReadVariableFile returns the text of the file that a variable names, without the line breaks at its end.
// An empty file is an error: a secret that failed to arrive must not become an empty password.
func ReadVariableFile(variable, file string) (string, error) {
	content, err := ReadNamedFile(file)
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err // the variable may hold the secret itself, by mistake
	}
	if err != nil {
		return "", fmt.Errorf("the file that %s names cannot be read: %w", variable, err)
	}
	text := strings.TrimRight(strings.TrimPrefix(string(content), "\ufeff"), "\r\n")
	if text == "" {
		return "", fmt.Errorf("the file that %s names is empty", variable)
	}
	return text, nil
}

// fromEnvironment takes the variables that name a setting, and notes those that look as if they should.
func fromEnvironment(environ []string) Properties {
	values := Properties{}
	for property, value := range JavaOptions(environ) {
		if key, ok := javaProperties[property]; ok {
			values[key] = value
		}
	}
	for _, wanted := range variablePrefixes() {
		for _, variable := range environ {
			name, text, _ := strings.Cut(variable, "=")
			switch prefix, key := variableKey(name); {
			case prefix != wanted:
			case name == "KAFKA_LOG_DIR": // start scripts mean the text logs by it, not the data
			case strings.HasSuffix(name, "_PORT") && strings.HasPrefix(text, "tcp://"): // a service's address in a container
			case lookup(key) != nil:
				values[key] = text
			case !otherVariables.MatchString(name):
				values[strayMark+name] = ""
			}
		}
	}
	return values
}

// forgetProvidedVariables drops the notes on the variables that placeholders name.
func forgetProvidedVariables(values Properties) {
	for _, text := range values {
		for _, parts := range placeholder.FindAllStringSubmatch(text, -1) {
			delete(values, strayMark+parts[3])
		}
	}
}

// reviewVariable reports a variable that names no setting. One of Zurau's own stops the start if it
// seems meant for a setting that guards access or data, and nothing else gives that setting.
func reviewVariable(name string, values Properties) Finding {
	f := Finding{Key: name, Class: Unknown, Reason: "This variable names no setting."}
	prefix, key := variableKey(name)
	meant := nearestKey(key)
	if meant == "" {
		return f
	}
	f.Remedy = "Did you mean " + VariableFor(prefix, meant) + "?"
	guards := slices.Contains([]string{
		"authorizer.class.name", "ssl.client.auth", "http.ssl.enable", "zookeeper.set.acl", "zookeeper.ssl.client.enable",
		"log.retention.ms", "log.cleanup.policy", "min.insync.replicas",
	}, synonyms(baseKey(meant))[0])
	if prefix == "ZURAU_" && guards && !slices.ContainsFunc(synonyms(meant), values.has) {
		f.Class, f.Remedy = Blocking, f.Remedy+" Security or data depends on that, so rename the variable."
	}
	return f
}

// GivesSetting reports whether a variable, as NAME=VALUE, gives a broker a setting.
func GivesSetting(variable string) bool {
	if _, ok := givenByFile(variable); ok {
		return true
	}
	return slices.ContainsFunc(fromEnvironment([]string{variable}).sortedKeys(), func(key string) bool { return !strings.HasPrefix(key, strayMark) })
}

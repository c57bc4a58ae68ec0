package config

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

const declared = "config.providers=file,dir,env,vault config.providers.file.class=" + fileProvider + " config.providers.dir.class=" + directoryProvider +
	" config.providers.env.class=" + envProvider + " config.providers.vault.class=com.example.Vault "

func TestPlaceholdersAreExpanded(t *testing.T) {
	t.Setenv("SECRET_WORD", "from env")
	dir := filepath.Dir(file(t, "admin", "from dir\n"))
	for _, content := range []string{"n=7\npw=pä$1:ss\n", "\ufeffn = 7\r\n\r\npw: p\\u00e4$1:ss"} {
		path := file(t, "secrets", content)
		values := props(declared + "num.partitions=${file:" + path + ":n} ssl.key.password=${HOME} plugin.key=${vault:a:b} broker.rack=${env:SECRET_WORD}/${file:" + path + ":n}")
		values["sasl.jaas.config"] = `M required a="${file:` + path + `:pw}" b="${dir:` + dir + `:admin}";`
		b, err := New(values)
		if err != nil {
			t.Fatal(err)
		}
		shows(t, fmt.Sprintln(b.NumPartitions, b.BrokerRack, string(b.SSLKeyPassword), string(b.SASLJAASConfig)), "7 from env/7 ${HOME} M required a=\"pä$1:ss\" b=\"from dir\";\n")
	}
}

func TestAPlaceholderThatNothingExpandsStopsTheStart(t *testing.T) {
	t.Setenv("SECRET_WORD", "hunter2")
	path := file(t, "secrets", "pw=hunter2")
	dir := filepath.Dir(path)
	const key = "listener.name.a.plain.sasl.jaas.config="
	for text, cause := range map[string]string{
		key + "${file:" + path + ":pw}":                      "config.providers does not list",
		key + "${hunter2:x}":                                 "config.providers does not list",
		declared + key + "${file:" + path + ":other}":        "has no key other",
		declared + key + "${file:" + path + "x:pw}":          "no such file",
		declared + key + "${file:" + dir + ":pw}":            "not a regular file",
		declared + key + "${file:pw}":                        "${PROVIDER:PATH:KEY}",
		declared + key + "${dir:" + dir + "/sub:../secrets}": "not the name of a file",
		declared + key + "${env:NO_SUCH_WORD}":               "no variable NO_SUCH_WORD",
		declared + key + "${env:a:SECRET_WORD}":              "without a path",
		declared + key + "${vault:a:b}":                      "cannot run Java plug-ins",

		declared + key + "${env:SECRET_WORD} config.providers.env.param.allowlist.pattern=SECRET":                          "leaves out SECRET_WORD",
		declared + key + "${env:SECRET_WORD} automatic.config.providers=none":                                              "does not permit",
		declared + key + "${file:" + dir + "/sub/../secrets:pw} config.providers.file.param.allowed.paths=" + dir + "/sub": "not under",
		declared + key + "${dir:" + dir + ":secrets} config.providers.dir.param.allowed.paths=" + dir[:len(dir)-1]:         "not under",
	} {
		_, err := New(props(text))
		fails(t, err, cause)
		found := Review(props(text))
		if Refusal(found) == nil || strings.Contains(fmt.Sprint(found, err), "hunter2") {
			t.Errorf("%s: %v", text, found)
		}
	}
	broker(t, declared+key+"${file:"+path+":pw} config.providers.file.param.allowed.paths=/nowhere,"+dir)
}

// alter does what AlterConfigs does to a running broker 1.
func alter(live *Live, stored Properties, text string) error {
	var edits []Edit
	for key, value := range props(text) {
		edits = append(edits, Edit{Key: key, Value: value})
	}
	if err := live.Broker().EditStored(stored, true, edits); err != nil {
		return err
	}
	if _, err := live.Broker().Preview(stored, true); err != nil {
		return err
	}
	_ = live.SetBroker("1", stored) // It names the keys without effect.
	return nil
}

func TestStoredPlaceholders(t *testing.T) {
	path := file(t, "secrets", "pw=hunter2\nkeep=-1")
	from := func(key string) string { return "${file:" + path + ":" + key + "} " }
	live := NewLive(broker(t, declared+"broker.id=1 password.encoder.secret=s"))

	// Kafka would drop this one, since the provider is not stored beside it.
	fails(t, alter(live, Properties{}, "log.retention.ms="+from("keep")), "Not a number")
	fails(t, alter(live, Properties{}, "listener.name.plaintext.ssl.key.password="+from("none")), "has no key none")
	for _, key := range []string{"log.retention.ms", "log.cleanup.policy", "max.connections.per.ip.overrides", "listeners"} {
		if err := alter(live, Properties{}, declared+key+"="+from("pw")); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: %v", key, err)
		}
	}

	stored := Properties{}
	shows(t, alter(live, stored, "listener.name.plaintext.ssl.key.password="+from("pw")), "<nil>")
	shows(t, string(live.Broker().ListenerSecurity("PLAINTEXT").SSLKeyPassword), "hunter2")
	shows(t, alter(live, stored, declared+"log.retention.ms="+from("keep")+"metric.reporters="+from("pw")), "<nil>")
	for _, e := range live.Broker().Describe() {
		for _, o := range append(e.Synonyms, e.Origin) {
			if o.Value != nil && strings.Contains(*o.Value, "hunter2") {
				t.Errorf("%s shows what a provider read", e.Key)
			}
		}
	}

	if err := os.Remove(path); err != nil {
		t.Fatal(err)
	}
	_ = live.SetBroker("1", stored)
	shows(t, live.Topic("t").Retention, (-time.Millisecond).String())
	_, found := broker(t, "broker.id=1 password.encoder.secret=s").WithStored(stored, true)
	fails(t, Refusal(found), "log.retention.ms: A placeholder cannot be expanded")
}

func TestWhatKafkaStoresIsStored(t *testing.T) {
	live, stored := NewLive(broker(t, "broker.id=1 password.encoder.secret=s")), Properties{}
	shows(t, alter(live, stored, "my.plugin.level=3 my.plugin.ssl.key.password=hunter2 super.users=User:a"), "<nil>")
	shows(t, fmt.Sprintln(stored["my.plugin.level"], strings.Contains(stored["my.plugin.ssl.key.password"], "encryptedPassword:"), live.Broker().SuperUsers), "3 true User:a\n")
	if !slices.ContainsFunc(live.Broker().Describe(), func(e Entry) bool { return e.Key == "my.plugin.level" && e.Sensitive && e.Value == nil }) {
		t.Error("the plug-in's key is not described as Kafka does")
	}
	fails(t, live.SetBroker("1", props("log.retension.ms=1")), "Did you mean log.retention.ms?")
	fails(t, live.Broker().EditStored(Properties{}, false, []Edit{{Key: "listener.name.a.my.key"}}), "broker id must be specified")
	fails(t, live.Broker().EditStored(Properties{}, false, []Edit{{Key: "my.ssl.key.password"}}), "only at broker level")
	fails(t, alter(live, Properties{}, "listener.name.a.sasl.plain.users.eve=x"), "Cannot update")

	b := broker(t, "broker.id=1 listeners=SSL://localhost:1 security.inter.broker.protocol=SSL")
	next, found := b.WithStored(props("listener.name.ssl.ssl.principal.mapping.rules=RULE:x/y/ authorizer.class.name=com.example.A"), true)
	shows(t, fmt.Sprint(next.ListenerSecurity("SSL").SSLPrincipalMappingRules, Refusal(found)), "RULE:x/y/<nil>")
	for _, key := range []string{"principal.builder.class", "listener.name.ssl.plain.sasl.server.callback.handler.class"} {
		_, found = b.WithStored(props(key+"=com.example.X log.retention.ms=5"), true)
		fails(t, Refusal(found), key)
	}
}

package auth

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/sasl"

	"github.com/zurau-mq/zurau/broker/auth/jaas"
	"github.com/zurau-mq/zurau/broker/auth/login"
	"github.com/zurau-mq/zurau/broker/auth/scram"
	"github.com/zurau-mq/zurau/broker/config"
	"github.com/zurau-mq/zurau/zkmeta"
)

func saslBroker(more map[string]string) *config.Broker {
	settings := map[string]string{
		"listeners": "SASL_PLAINTEXT://127.0.0.1:0", "security.inter.broker.protocol": "SASL_PLAINTEXT",
		"sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512", "sasl.mechanism.inter.broker.protocol": "PLAIN",
	}
	maps.Copy(settings, more)
	return must(config.New(settings))
}

// converse returns the principal that a login gets, if any.
func converse(t *testing.T, server *SASL, mechanism sasl.Mechanism) string {
	session, message, err := mechanism.Authenticate(t.Context(), "")
	exchange := server.Offer(mechanism.Name()).Start()
	for err == nil {
		var who *login.Identity
		if message, who, err = exchange.Step(t.Context(), message); err == nil {
			_, message, err = session.Challenge(message)
			check(err) // the server's signature holds
		}
		if who != nil {
			return who.Principal
		}
	}
	return ""
}

func TestBrokersFindTheirLoginWhereKafkaDoes(t *testing.T) {
	entry := func(user string) string {
		return fmt.Sprintf(`%s required username=%s password="a \"b\"; //c" user_%[2]s='a "b"; //c';`, plainModule, user)
	}
	common := "/* for all */\nKafkaServer {\n" + scram.Module + " required username=s password=s; // not this\n" + entry("common") + "\n};\n"
	const prefixed = "listener.name.sasl_plaintext.plain.sasl.jaas.config"
	for _, row := range []struct {
		want, file string
		settings   map[string]string
	}{
		{"common", common, map[string]string{"sasl.jaas.config": entry("bare")}},
		{"common", "\ufeff" + strings.ReplaceAll(common, "\n", " \r\n\r\n"), map[string]string{}},
		{"first", "KafkaServer{" + entry("first") + plainModule + " required user_first=other;};", map[string]string{}},
		{"own", common + "sasl_plaintext.KafkaServer{" + entry("own") + "};", map[string]string{}},
		{"prefixed", common, map[string]string{prefixed: entry("prefixed")}},
		{"bare", "", map[string]string{"sasl.jaas.config": entry("bare")}},
		{"yaml", "", map[string]string{"sasl.username": "yaml", "sasl.password": "p", "sasl.plain.users.yaml": "p"}},
	} {
		row.settings["sasl.jaas.file"] = tempFile(t, row.file)
		b := saslBroker(row.settings)
		if got := converse(t, must(NewSASL(b, "SASL_PLAINTEXT", new(Shared), nil)), must(BrokerLogin(b, "SASL_PLAINTEXT", nil))); got != "User:"+row.want {
			t.Errorf("got %q, want %s", got, row.want)
		}
	}
}

func TestAJAASFileHasJavasProperties(t *testing.T) {
	t.Setenv("KAFKA_OPTS", "-Dword=a=${b} -Duser.home=/home/k")
	const entry = `M required a="${word}" b="${user.home}${/}k" c="${{word}}${word" d="\101\477\8";`
	sections, err := jaas.ReadFile(tempFile(t, "KafkaServer {"+entry+"};"))
	if got := fmt.Sprint(sections, err); got != "map[KafkaServer:[{M map[a:a=${b} b:/home/k/k c:${{word}}${word d:A'78]}]] <nil>" {
		t.Error(got)
	}
	if got := must(jaas.ParseConfig(entry))[0].Options["a"]; got != "${word}" {
		t.Errorf("sasl.jaas.config gives %s", got)
	}
}

func TestJAASErrorsGiveALineAndNoText(t *testing.T) {
	t.Setenv("KAFKA_OPTS", "-Dunset=")
	for _, broken := range []string{
		`M required password="hunter2" };`, `M password="hunter2"; };`, `M required password="hunter2; };`, `M required password hunter2; };`,
		`M required password=hunter2; }`, `M required password=hunter2;`, `/* hunter2`, `M required user_a="${hunter2}"; };`,
		`M required user_a="${unset}"; };`,
	} {
		_, err := jaas.ReadFile(tempFile(t, "KafkaServer {\n"+broken))
		if text := fmt.Sprint(err); !strings.Contains(text, "line 2: expected") || strings.Contains(text, "hunter2") {
			t.Errorf("%s: %v", broken, err)
		}
	}
}

// saltShown returns the salt and the iterations of the server's first message to a user.
func saltShown(t *testing.T, users *scram.Users, mechanism, user string) string {
	reply, _, err := scram.NewServer(mechanism, users).Start().Step(t.Context(), []byte("n,,n="+user+",r=abc"))
	check(err)
	_, shown, _ := strings.Cut(string(reply), ",s=")
	return shown
}

func TestSCRAM(t *testing.T) {
	const name, password = "a,b=c é/d", "pä ss"
	users := scram.NewUsers("secret")
	server := must(NewSASL(saslBroker(map[string]string{"sasl.plain.users.x": "x"}), "SASL_PLAINTEXT", &Shared{Users: users}, nil))
	for _, mechanism := range []string{scram.SHA256, scram.SHA512} {
		check(users.Set(zkmeta.Sanitize(name), map[string]string{mechanism: must(scram.NewCredential(mechanism, password, 5000)).Stored()}))
		for _, row := range [][3]string{{name, password, "User:" + name}, {name, "wrong", ""}, {"nobody", password, ""}} {
			if got := converse(t, server, must(Login(mechanism, row[0], config.Secret(row[1])))); got != row[2] {
				t.Errorf("%s %q: got %q", mechanism, row, got)
			}
		}
		decoy, elsewhere := saltShown(t, users, mechanism, "nobody"), saltShown(t, scram.NewUsers("secret"), mechanism, "nobody")
		if decoy != strings.Replace(elsewhere, ",i=4096", ",i=5000", 1) || decoy == elsewhere || decoy == saltShown(t, users, mechanism, "other") {
			t.Errorf("%s: an unknown user stands out: %s, %s", mechanism, decoy, elsewhere)
		}
		if users.Set(zkmeta.Sanitize(name), map[string]string{mechanism: "salt=x"}) == nil || converse(t, server, must(Login(mechanism, name, password))) != "" {
			t.Errorf("%s: a damaged credential did not end the old one", mechanism)
		}
	}
	for _, message := range []string{"", "\x00x\x00", "\x00\x00", "y\x00x\x00x", "\x00x\x00x\x00", "\x00nobody\x00x"} {
		if _, _, err := server.Offer(plain).Start().Step(t.Context(), []byte(message)); err == nil {
			t.Errorf("PLAIN took %q", message)
		}
	}
}

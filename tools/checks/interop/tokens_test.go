//go:build interop

package interop

import (
	"context"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	saslscram "github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/zurau-mq/zurau/net/client"
	"github.com/zurau-mq/zurau/tools/checks/harness"
)

// A Kafka and a Zurau broker have the same settings, and log in to each other by OAuth.
func TestOAuthAndDelegationTokensInAMixedCluster(t *testing.T) {
	var issuer *harness.Issuer
	admin := oauth.Oauth(func(context.Context) (oauth.Auth, error) {
		token, err := issuer.Token("admin")
		return oauth.Auth{Token: token}, err
	})
	r := newRig(t, harness.Options{Kinds: []harness.Kind{harness.Kafka, harness.Zurau}, Dialer: client.Dialer{SASL: admin}, ClientOptions: []kgo.Opt{kgo.SASL(admin)}})
	issuer = must(harness.NewIssuer(time.Hour))(r)
	issuer.Start()
	t.Cleanup(issuer.Close)
	const prefix, scramModule = "listener.name.sasl_plaintext.", "org.apache.kafka.common.security.scram.ScramLoginModule required"
	for _, b := range r.Brokers {
		maps.Copy(b.Settings, issuer.Settings("sasl_plaintext"))
		maps.Copy(b.Settings, map[string]string{
			"listeners": "SASL_PLAINTEXT://" + b.Addr, "security.inter.broker.protocol": "SASL_PLAINTEXT", "delegation.token.secret.key": "kéy",
			"sasl.enabled.mechanisms": "OAUTHBEARER,SCRAM-SHA-512", "sasl.mechanism.inter.broker.protocol": "OAUTHBEARER",
			"authorizer.class.name": "kafka.security.authorizer.AclAuthorizer", "super.users": "User:admin",

			"sasl.oauthbearer.token.endpoint.url":                    issuer.URL + "/token",
			prefix + "oauthbearer.sasl.jaas.config":                  harness.OAuthEntry("admin") + ";",
			prefix + "oauthbearer.sasl.login.callback.handler.class": harness.OAuthLoginHandler,
			prefix + "scram-sha-512.sasl.jaas.config":                scramModule + ";",
		})
	}
	r.ok(r.Start(r.ctx))
	r.createTopic("t", 2)
	ours := r.Broker(2)
	common := "security.protocol=SASL_PLAINTEXT\nbootstrap.servers=" + ours.Addr + "\nsasl.mechanism="
	byOAuth := r.writeFile("oauth.properties", common+"OAUTHBEARER\nsasl.login.callback.handler.class="+harness.OAuthLoginHandler+
		"\nsasl.oauthbearer.token.endpoint.url="+issuer.URL+"/token\nsasl.jaas.config="+harness.OAuthEntry("admin")+";")
	files := []string{
		r.writeFile("unsigned.properties", common+"OAUTHBEARER\nsasl.jaas.config="+harness.OAuthModule+` unsecuredLoginStringClaim_sub="admin";`), byOAuth,
	}

	var tokens []*kmsg.CreateDelegationTokenResponse
	for _, b := range r.Brokers {
		req := &kmsg.CreateDelegationTokenRequest{Version: 3, Renewers: []kmsg.CreateDelegationTokenRequestRenewer{{PrincipalType: "User", PrincipalName: "CN=a b,O=é*"}}}
		token := must(req.RequestWith(r.ctx, b))(r)
		r.ok(kerr.ErrorForCode(token.ErrorCode))
		r.awaitTokenEverywhere(token, nil)
		tokens, files = append(tokens, token), append(files, r.writeFile(b.Name+".properties", fmt.Sprintf(
			"%sSCRAM-SHA-512\nsasl.jaas.config=%s username=%q password=%q tokenauth=true;", common, scramModule, token.TokenID, base64.StdEncoding.EncodeToString(token.HMAC))))
	}

	const refusal = `{"status":"invalid_token"}`
	if got := must(r.java(java39, "Login", append([]string{"t"}, files...)...).Output(r.ctx))(r); !strings.HasSuffix(got, "SaslAuthenticationException: "+refusal+"\nok\nok\nok\n") {
		t.Errorf("Java's logins:\n%s", got)
	}
	if got := must(must(harness.Python(r.ctx, "testdata/oauth.py", ours.Addr, "t", issuer.URL+"/token", "admin"))(r).Output(r.ctx))(r); got != "ok\n" {
		t.Errorf("librdkafka's login: %s", got)
	}
	unsigned := r.sh("kcat -L -b %s -X security.protocol=sasl_plaintext -X sasl.mechanism=OAUTHBEARER "+
		"-X enable.sasl.oauthbearer.unsecure.jwt=true -X sasl.oauthbearer.config=principal=admin", ours.Addr)
	if unsigned.Status == 0 || !strings.Contains(unsigned.Stderr, refusal) {
		t.Errorf("kcat's unsigned token: %+v", unsigned)
	}

	args := []string{"--bootstrap-server", ours.Addr, "--command-config", byOAuth, "--describe", "--owner-principal", "User:admin"}
	jvm := harness.JVM{Flags: []string{"-Dfile.encoding=UTF-8", "-Dstdout.encoding=UTF-8"}}
	theirs := must(must(jvm.Command(r.ctx, "org.apache.kafka.tools.DelegationTokenCommand", args...))(r).Output(r.ctx))(r)
	if got := r.mustSh("kafka-delegation-tokens.sh %s", strings.Join(args, " ")); !slices.Equal(slices.Sorted(strings.Lines(got)), slices.Sorted(strings.Lines(theirs))) {
		t.Errorf("Kafka's tool prints:\n%s\nand ours:\n%s", theirs, got)
	}

	// Each kind of broker ends the other's token.
	for i, token := range tokens {
		req := &kmsg.ExpireDelegationTokenRequest{Version: 2, HMAC: token.HMAC, ExpiryPeriodMillis: -1}
		r.ok(kerr.ErrorForCode(must(req.RequestWith(r.ctx, r.Brokers[1-i]))(r).ErrorCode))
		r.awaitTokenEverywhere(token, kerr.SaslAuthenticationFailed)
	}
	r.ok(r.WaitIdentical(r.ctx, "t"))
}

func (r *rig) awaitTokenEverywhere(token *kmsg.CreateDelegationTokenResponse, want error) {
	r.Helper()
	login := saslscram.Auth{User: token.TokenID, Pass: base64.StdEncoding.EncodeToString(token.HMAC), IsToken: true}
	for _, b := range r.Brokers {
		r.wait("a login by token at "+b.Name, func() error {
			conn, err := client.Dialer{SASL: login.AsSha512Mechanism()}.Dial(r.ctx, b.Addr)
			if err == nil {
				conn.Close()
			}
			if !errors.Is(err, want) {
				return fmt.Errorf("got %v, want %v", err, want)
			}
			return nil
		})
	}
}

// The page's first recipe is the base, on one host. A second listener takes client certificates.
func TestTokenRecipesWorkAsTyped(t *testing.T) {
	r := newRig(t, harness.Options{Kinds: []harness.Kind{harness.Zurau}})
	issuer := must(harness.NewIssuer(time.Hour))(r)
	issuer.StartTLS()
	t.Cleanup(issuer.Close)
	b, byCertificate := r.Broker(1), fmt.Sprint("localhost:", must(r.Ports.Reserve(1))(r))
	addr := strings.Replace(b.Addr, "127.0.0.1", "localhost", 1)
	blocks := harness.Blocks(strings.NewReplacer(
		"kafka1:2181,kafka2:2181,kafka3:2181", r.Connect(), "kafka1:2181", r.Connect(), "kafka1:9092", addr, "//:9092", "//"+addr, "kafka1 kafka2 kafka3", "localhost", "kafka1", "localhost",
		"/var/lib/zurau", "data", "--replication-factor 3", "--replication-factor 1",
		"https://issuer.example/", issuer.URL+"/", "https://issuer.example", "issuer", "alice-secret", "alice-hunter2",
	).Replace(string(must(os.ReadFile("../../../docs/security.md"))(r))), "")
	makeKeys, base, addAdmin, addAlice, alice, oauthServer, oauthClient, create, job := blocks[0], blocks[1], blocks[2], blocks[3], blocks[4], blocks[6], blocks[7], blocks[8], blocks[9]
	environment := fmt.Sprintf("set -e; cd %s; export SSL_CERT_FILE=%s\n", r.Dir,
		r.writeFile("issuer.crt", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: issuer.Certificate().Raw}))))
	r.writeFile("config.yaml", base)
	r.writeFile("alice.properties", alice)
	r.writeFile("server.properties", strings.ReplaceAll(base, "SASL_SSL://"+addr, "SASL_SSL://"+addr+",SSL://"+byCertificate)+"\n"+oauthServer+
		"\ndelegation.token.secret.key=hunter2\nssl.client.auth=requested\nhttp.listener="+b.HTTPAddr)
	r.ok(harness.StartZooKeeper(r.ctx, r.ZooKeeper...))
	r.mustSh("%s%s\n%s", environment, makeKeys, addAdmin)
	r.ok(r.spawn("broker", must(harness.Shell(environment+"exec zurau broker server.properties"))(r)).WaitForOutput(r.ctx, "broker started"))
	r.mustSh("%s%s", environment, addAlice)

	awaitTopic := func(properties string) {
		r.writeFile("client.properties", alice+"\n"+properties)
		r.wait("alice to see her topic with "+properties, func() error {
			if result := r.sh("%skafka-topics.sh --bootstrap-server %s --command-config client.properties --list", environment, addr); result.Stdout != "first\n" {
				return fmt.Errorf("%+v", result)
			}
			return nil
		})
	}
	lastRow := func(shown string) []string {
		return strings.Fields(shown[strings.LastIndex(strings.TrimSpace(shown), "\n"):])
	}
	awaitTopic("")
	awaitTopic(oauthClient)
	token := lastRow(r.mustSh("%s%s", environment, create))
	awaitTopic(strings.NewReplacer("TOKENID", token[0], "HMAC", token[1]).Replace(job))

	create = environment + strings.Replace(create, addr, byCertificate, 1)
	r.writeFile("alice.properties", alice+"\nsecurity.protocol=SSL")
	if result := r.sh("%s", create); !strings.Contains(result.Stdout+result.Stderr, "not allowed") {
		t.Errorf("without a certificate: %+v", result)
	}
	r.writeFile("alice.properties", alice+"\nsecurity.protocol=SSL\nssl.keystore.type=PEM\nssl.keystore.location=localhost.pem")
	if owner := lastRow(r.mustSh("%s", create))[2]; owner != "User:CN=localhost" {
		t.Errorf("a certificate's token belongs to %s", owner)
	}
}

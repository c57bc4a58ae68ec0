package e2e

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/oauth"

	"github.com/zurau-mq/zurau/tools/checks/harness"
)

// withOAuth lays out brokers that offer OAUTHBEARER too, and starts only their issuer.
func withOAuth(t *testing.T, brokers int, lifetime time.Duration, start func(*harness.Issuer)) (*env, *harness.Issuer) {
	e := unstartedSecured(t, brokers, []string{"admin"}, map[string]string{"sasl.enabled.mechanisms": "PLAIN,OAUTHBEARER", "super.users": "User:admin;User:alice"})
	issuer := must(harness.NewIssuer(lifetime))(e)
	start(issuer)
	e.Cleanup(issuer.Close)
	for _, b := range e.Brokers {
		maps.Copy(b.Settings, issuer.Settings("plaintext"))
	}
	return e, issuer
}

func bearerMessage(token string) string { return "n,,\x01auth=Bearer " + token + "\x01\x01" }

// admits reports whether the broker takes a token. A refusal must take Kafka's two steps, and say no more than Kafka's.
func (e *env) admits(token string) bool {
	e.Helper()
	const refusal = `{"status":"invalid_token"}`
	conn := e.handshake(1, "OAUTHBEARER")
	resp := e.authenticate(conn, bearerMessage(token))
	e.code("the first reply", resp.ErrorCode, nil)
	if len(resp.SASLAuthBytes) == 0 {
		return true
	}
	equal(e, "the challenge", string(resp.SASLAuthBytes), refusal)
	resp = e.authenticate(conn, "\x01")
	e.code("the second reply", resp.ErrorCode, kerr.SaslAuthenticationFailed)
	equal(e, "its message", *resp.ErrorMessage, refusal)
	e.ok(conn.WaitClosed(e.ctx))
	return false
}

// logs waits for a cause in the log of a Zurau broker.
func (e *env) logs(cause string) {
	e.Helper()
	if b := e.Broker(1); b.Kind == harness.Zurau {
		e.ok(b.Process().WaitForOutput(e.ctx, cause))
	}
}

func (e *env) showsNoSecret(secrets ...string) {
	e.Helper()
	for _, b := range e.Brokers {
		for _, secret := range append(secrets, "hunter2") {
			e.assert(b.Kind != harness.Zurau || !strings.Contains(b.Process().Stderr(), secret), "%q is in:\n%s", secret, b.Process().Stderr())
		}
	}
}

func TestOAuthLetsNobodyInWhoShouldNot(t *testing.T) {
	e, issuer := withOAuth(t, 1, time.Hour, (*harness.Issuer).Start)
	e.Broker(1).Settings["sasl.oauthbearer.clock.skew.seconds"] = "600"
	e.ok(e.Start(e.ctx))
	key, now := issuer.Key(), time.Now().Unix()
	with := func(claim string, value any) string {
		claims := issuer.Claims("alice")
		claims["iat"] = now - 3600
		if claims[claim] = value; value == nil {
			delete(claims, claim)
		}
		return must(claims.Sign(key))(e)
	}
	signedBy := func(algorithm jose.SignatureAlgorithm, private any) string {
		return must(issuer.Claims("alice").Sign(jose.JSONWebKey{Key: private, KeyID: key.KeyID, Algorithm: string(algorithm)}))(e)
	}
	good, encode := strings.Split(with("sub", "alice"), "."), func(text string) string { return base64.RawURLEncoding.EncodeToString([]byte(text)) }
	publicKey := pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: must(x509.MarshalPKIXPublicKey(key.Public().Key))(e)})
	var signatures []string
	for _, row := range []struct{ name, token, cause string }{
		{"good", strings.Join(good, "."), ""},
		{"one of several audiences", with("aud", []string{"a", "kafka"}), ""},
		{"expired within the skew", with("exp", now-1), ""},
		{"issued by a fast clock", with("iat", now+3000), ""},
		{"issued after its end", with("iat", now+9000), "expires before it was issued"},
		{"an exp with a fraction", with("exp", float64(now)+3600.5), ""},
		{"a thousand groups", with("groups", slices.Repeat([]string{"0f8fad5b-d9cb-469f-a165-70867728950e"}, 1000)), ""},
		{"alg none", encode(`{"alg":"none"}`) + "." + good[1] + ".", `its alg is \"none\"`},
		{"alg NoNe, with a signature", encode(`{"alg":"NoNe","kid":"first"}`) + "." + good[1] + "." + good[2], `its alg is \"NoNe\"`},
		{"no signature", good[0] + "." + good[1] + ".", "RS256 signature was not made"},
		{"opaque", "hunter2", "not a signed JWT"},
		{"altered", good[0] + "." + strings.Split(with("sub", "admin"), ".")[1] + "." + good[2], "signature was not made"},
		{"the public key as an HMAC's", signedBy(jose.HS256, publicKey), `its alg is \"HS256\"`},
		{"an EC key under the RSA key's id", signedBy(jose.ES256, must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))(e)), "ES256 signature was not made"},
		{"another algorithm than the key's", signedBy(jose.RS512, key.Key), "RS512 signature was not made"},
		{"a stranger's key", signedBy(jose.RS256, must(rsa.GenerateKey(rand.Reader, 2048))(e)), "signature was not made"},
		{"no exp", with("exp", nil), "has no exp"},
		{"exp as text", with("exp", "never"), "claims are malformed"},
		{"no iat", with("iat", nil), "has no iat"},
		{"expired", with("exp", now-601), "expired at"},
		{"not yet valid", with("nbf", now+3600), "is not valid before"},
		{"another audience", with("aud", "Kafka"), `audience \"Kafka\"`},
		{"no audience", with("aud", nil), `audience \"\"`},
		{"another issuer", with("iss", "issuer/"), `issuer \"issuer/\"`},
		{"no issuer", with("iss", nil), `issuer \"\"`},
		{"no subject", with("sub", nil), "no text in its claim sub"},
		{"a blank subject", with("sub", " "), "no text in its claim sub"},
	} {
		if e.Broker(1).Kind == harness.Kafka && row.name == "another algorithm than the key's" {
			continue // Kafka takes any RSA signature by that key
		}
		e.assert(e.admits(row.token) == (row.cause == ""), "%s: the outcome is wrong", row.name)
		e.logs(row.cause)
		if signature := row.token[strings.LastIndex(row.token, ".")+1:]; signature != "" {
			signatures = append(signatures, signature)
		}
	}
	e.showsNoSecret(signatures...)

	token := strings.Join(good, ".")
	for message, want := range map[string]*kerr.Error{
		"n,a=alice,\x01host=h\x01auth=bearer  " + token + "\x01port=1\x01\x01": nil,
		"n,a=admin,\x01auth=Bearer " + token + "\x01\x01":                      kerr.SaslAuthenticationFailed,
		"n,,\x01auth=Basic " + token + "\x01\x01":                              kerr.SaslAuthenticationFailed,
		"n,,\x01auth=Bearer " + token:                                          kerr.SaslAuthenticationFailed,
		"n,,\x01\x01":                                                          kerr.SaslAuthenticationFailed,
		"\x01":                                                                 kerr.SaslAuthenticationFailed,
	} {
		if e.Broker(1).Kind == harness.Kafka && want != nil {
			continue // Kafka hangs up on some of these
		}
		e.code(fmt.Sprintf("%.30q", message), e.authenticate(e.handshake(1, "OAUTHBEARER"), message).ErrorCode, want)
	}

	// Between a refusal's two steps the client has no rights. The principal is the subject.
	conn := e.handshake(1, "OAUTHBEARER")
	e.authenticate(conn, bearerMessage(with("exp", nil)))
	must(conn.Send(&kmsg.MetadataRequest{}))(e)
	_, err := conn.Frame(e.ctx)
	e.assert(err != nil || e.Broker(1).Kind == harness.Kafka && conn.WaitClosed(e.ctx) == nil, "a refused client was served")
	for user, want := range map[string]string{"alice": "", " alice ": "", "Alice": "CLUSTER_AUTHORIZATION_FAILED"} {
		client := must(kgo.NewClient(kgo.SeedBrokers(e.Broker(1).Addr), kgo.SASL(oauth.Auth{Token: with("sub", user)}.AsMechanism())))(e)
		equal(e, user+"'s rights", outcome(must(client.Request(e.ctx, kmsg.NewPtrListPartitionReassignmentsRequest()))(e)), want)
		client.Close()
	}
}

func TestOAuthKeysRotateAndOutlastTheIssuer(t *testing.T) {
	e, issuer := withOAuth(t, 1, time.Hour, (*harness.Issuer).Start)
	b := e.Broker(1)
	b.Kind = harness.Zurau // Kafka does not start without its issuer, and refuses a new key at first
	b.Settings["sasl.oauthbearer.jwks.endpoint.retry.backoff.max.ms"] = "1000"
	first := must(issuer.Token("alice"))(e)
	issuer.Down.Store(true)
	e.ok(e.Start(e.ctx))
	e.assert(!e.admits(first), "a token was taken without any key")
	e.logs("keys cannot be read: " + issuer.URL + "/keys answered with status 503")
	issuer.Down.Store(false)
	eventually(e, "a login", true, func() bool { return e.admits(first) })

	issuer.AddKey("second", jose.ES256, must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))(e))
	second := must(issuer.Token("alice"))(e)
	e.assert(e.admits(second) && e.admits(first), "a published key was refused")

	// Made-up tokens make the broker ask for keys once a second at most, and cannot make it lose any.
	stranger := issuer.Key()
	stranger.KeyID = "unknown"
	madeUp, reads, began := bearerMessage(must(issuer.Claims("alice").Sign(stranger))(e)), issuer.KeyReads.Load(), time.Now()
	for range 20 {
		must(e.handshake(1, "OAUTHBEARER").Send(&kmsg.SASLAuthenticateRequest{SASLAuthBytes: []byte(madeUp)}))(e)
	}
	e.assert(!e.admits(must(issuer.Claims("alice").Sign(stranger))(e)), "an unknown key was taken")
	e.assert(float64(issuer.KeyReads.Load()-reads) <= time.Since(began).Seconds()+2, "the keys were read %d times", issuer.KeyReads.Load()-reads)
	issuer.Down.Store(true)
	e.assert(!e.admits(must(issuer.Claims("alice").Sign(stranger))(e)) && e.admits(first) && e.admits(second), "the keys changed while the issuer was down")

	issuer.DropOldKeys()
	issuer.Down.Store(false)
	eventually(e, "a login with the withdrawn key", false, func() bool { return e.admits(first) })
	e.assert(e.admits(second), "the current key was refused")
}

// Tokens live for seconds here, so every connection must log in again, with a new one.
func TestBrokersAndToolsLogInByOAuth(t *testing.T) {
	const lifetime = 4 * time.Second
	e, issuer := withOAuth(t, 2, lifetime, (*harness.Issuer).StartTLS)
	e.writeFile("issuer.crt", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: issuer.Certificate().Raw})))
	trust := ` ssl.truststore.type="PEM" ssl.truststore.location="` + e.Dir + `/issuer.crt"`
	for _, b := range e.Brokers {
		b.Kind = harness.Zurau
		maps.Copy(b.Settings, map[string]string{
			"sasl.mechanism.inter.broker.protocol": "OAUTHBEARER", "sasl.oauthbearer.token.endpoint.url": issuer.URL + "/token",
			"listener.name.plaintext.oauthbearer.sasl.jaas.config":                  harness.OAuthEntry("admin") + trust + ";",
			"listener.name.plaintext.oauthbearer.sasl.login.callback.handler.class": harness.OAuthLoginHandler,
		})
	}
	e.ok(e.Start(e.ctx))
	must(e.CreateTopic(e.ctx, harness.Topic{Name: "t", Partitions: 2}))(e)
	load := must(e.StartLoad(e.ctx, "t"))(e)
	defer load.Close()
	lapsed := e.handshake(1, "OAUTHBEARER")
	granted := e.authenticate(lapsed, bearerMessage(must(issuer.Token("alice"))(e))).SessionLifetimeMillis
	e.assert(0 < granted && granted <= lifetime.Milliseconds(), "the login holds for %d ms", granted)
	for began := time.Now(); time.Since(began) < lifetime*5/4; {
		e.ok(load.Advance(e.ctx, 50))
	}
	e.ok(load.Finish(e.ctx))
	must(lapsed.Send(&kmsg.MetadataRequest{}))(e)
	e.ok(lapsed.WaitClosed(e.ctx))

	claims := issuer.Claims("alice")
	claims["exp"] = time.Now().Add(time.Hour).Unix()
	e.writeFile("token", "\ufeff"+must(claims.Sign(issuer.Key()))(e)+"\r\n")
	const address = "sasl.oauthbearer.token.endpoint.url="
	endpoint := address + issuer.URL + "/token\nsasl.jaas.config="
	for properties, want := range map[string]string{
		endpoint + harness.OAuthEntry("alice") + trust + ` scope="a b" extension_cluster="c";`: "t\n",
		address + "file://" + e.Dir + "/token":                                                 "t\n",
		endpoint + harness.OAuthEntry("alice") + ";":                                           "certificate",
		endpoint + harness.OAuthEntry("alice") + trust + ` clientSecret="hunter2";`:            `status 401 "invalid_client"`,
		endpoint + harness.OAuthModule + ";":                                                   "clientId",
		"sasl.jaas.config=" + harness.OAuthModule + ` unsecuredLoginStringClaim_sub="alice";`:  "no unsigned tokens",
	} {
		e.writeFile("client.properties", "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=OAUTHBEARER\nsasl.login.callback.handler.class="+harness.OAuthLoginHandler+"\n"+properties)
		result := e.shell("", "kafka-topics.sh --bootstrap-server %s --command-config %s/client.properties --list", e.Broker(1).Addr, e.Dir)
		shown := result.Stdout + result.Stderr
		e.assert(strings.Contains(shown, want) && (result.Status == 0) == (shown == "t\n") && !strings.Contains(shown, "hunter2"), "%s: %+v", properties, result)
	}
	e.showsNoSecret()
}

func TestCheckOfTokens(t *testing.T) {
	e, issuer := withOAuth(t, 1, time.Hour, (*harness.Issuer).Start)
	e.ok(harness.StartZooKeeper(e.ctx, e.ZooKeeper...))
	e.writeFile("keys.json", string(issuer.JWKS()))
	const keys, handler = "sasl.oauthbearer.jwks.endpoint.url=", "listener.name.plaintext.oauthbearer.sasl.server.callback.handler.class="
	b := e.Broker(1)
	b.Kind, b.Settings["delegation.token.secret.key"] = harness.Zurau, "hunter2"
	e.ok(b.Start(e.ctx)) // this writes its file
	for _, row := range []struct {
		override, want string
		status         int
	}{
		{keys + "file:" + e.Dir + "/keys.json", "can take this broker's place", 0},
		{keys + issuer.URL, "Whoever can alter this unencrypted answer", 0},
		{handler, "Kafka takes unsigned tokens on listener PLAINTEXT. Zurau refuses them", 0},
		{"authorizer.class.name=", "every user can read every delegation token", 0},
		{keys, "refuses unsigned tokens", 1},
		{handler + "org.apache.kafka.common.security.oauthbearer.internals.unsecured.OAuthBearerUnsecuredValidatorCallbackHandler", "refuses unsigned tokens", 1},
		{handler + "io.strimzi.kafka.oauth.server.JaasServerOauthValidatorCallbackHandler", "cannot run Java plug-ins", 1},
		{keys + "issuer.invalid/keys", "is not an https://", 1},
		{keys + "file:" + e.Dir + "/absent.json", "absent.json: no such file", 1},
		{keys + "file:" + b.PropertiesFile(), "it is not a JWKS", 1},
		{"sasl.mechanism.inter.broker.protocol=OAUTHBEARER", "needs sasl.oauthbearer.token.endpoint.url", 1},
	} {
		result := e.shell("", "zurau check %s --override '%s'", b.PropertiesFile(), row.override)
		e.assert(result.Status == row.status && strings.Contains(result.Stdout, row.want) && !strings.Contains(result.Stdout, "hunter2"), "%s: %+v", row.override, result)
	}
}

package oauth_test

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/rsa"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/sirupsen/logrus/hooks/test"

	"github.com/zurau-mq/zurau/broker/auth/jaas"
	"github.com/zurau-mq/zurau/broker/auth/login"
	"github.com/zurau-mq/zurau/broker/auth/oauth"
	"github.com/zurau-mq/zurau/broker/config"
	"github.com/zurau-mq/zurau/tools/checks/harness"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// setup has the settings, by their names after "sasl.", and alice's JAAS entry.
func setup(settings map[string]string) login.Setup {
	log, _ := test.NewNullLogger()
	return login.Setup{
		Settings: must(config.ClientSecurity("sasl.", func(key, fallback string) string { return cmp.Or(settings[strings.TrimPrefix(key, "sasl.")], fallback) })),
		JAAS:     must(jaas.ParseConfig(config.Secret(harness.OAuthEntry("alice") + ";"))), Log: log.WithField("test", true),
	}
}

func run(t *testing.T, runner login.Runner) {
	var running sync.WaitGroup
	running.Go(func() { runner.Run(t.Context()) })
	t.Cleanup(running.Wait)
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	if err := harness.Wait(t.Context(), what, func(context.Context) error {
		if !holds() {
			return fmt.Errorf("not yet")
		}
		return nil
	}); err != nil {
		t.Fatal(err)
	}
}

// outcome is the principal that a token gets, or the cause of its refusal.
func outcome(t *testing.T, server login.Server, token string) string {
	_, who, err := server.Start().Step(t.Context(), []byte("n,,\x01auth=Bearer "+token+"\x01\x01"))
	if err != nil {
		return err.Error()
	}
	return who.Principal
}

func TestKeysInAFile(t *testing.T) {
	t.Parallel()
	issuer, path := must(harness.NewIssuer(time.Hour)), filepath.Join(t.TempDir(), "a b.json")
	defer issuer.Close()
	save := func(text string) {
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	weak := jose.JSONWebKey{Key: must(rsa.GenerateKey(rand.Reader, 1024)), KeyID: "weak", Algorithm: "RS256"}
	forEncryption := issuer.Key()
	forEncryption.KeyID, forEncryption.Use = "enc", "enc"
	odd := fmt.Sprintf(`[{"kty":"new"},{"kty":"oct","k":"AAAA"},%s,%s,{"x5t":"not base64",`, must(json.Marshal(weak.Public())), must(json.Marshal(forEncryption.Public())))
	save("\ufeff" + strings.Replace(string(issuer.JWKS()), "[{", odd, 1) + "\r\n")
	server := must(oauth.NewServer(setup(map[string]string{
		"oauthbearer.jwks.endpoint.url": "file://" + strings.ReplaceAll(path, " ", "%20"), "oauthbearer.jwks.endpoint.refresh.ms": "1", "oauthbearer.sub.claim.name": "azp",
	})))
	run(t, server.(login.Runner))
	claims, nameless := issuer.Claims("id"), issuer.Key()
	claims["azp"], nameless.KeyID = "app", ""
	withAudience := must(claims.Sign(issuer.Key()))
	delete(claims, "aud")
	first := must(claims.Sign(issuer.Key()))
	deep := base64.RawURLEncoding.EncodeToString([]byte(`{"alg":"RS256","x":`+strings.Repeat("[", 9000)+strings.Repeat("]", 9000)+"}")) + ".e30.AA"
	var members string
	for i := range 100 {
		members += fmt.Sprintf(`,"%d":%s0%s`, i, strings.Repeat(`{"":`, 20), strings.Repeat("}", 20))
	}
	wide := base64.RawURLEncoding.EncodeToString([]byte(`{"alg":"RS256"`+members+"}")) + ".e30.AA"
	for token, want := range map[string]string{
		first: "User:app", must(claims.Sign(nameless)): "User:app", withAudience: "sasl.oauthbearer.expected.audience", deep: "header is too large",
		must(claims.Sign(weak)): `"weak" is not among`, must(claims.Sign(forEncryption)): `"enc" is not among`, wide: "header is too large",
	} {
		if got := outcome(t, server, token); !strings.Contains(got, want) {
			t.Errorf("got %s, want %s", got, want)
		}
	}

	save("<html>")
	eventually(t, "a reading of the broken file", func() bool { return strings.Contains(outcome(t, server, must(claims.Sign(weak))), "not a JWKS") })
	if got := outcome(t, server, first); got != "User:app" {
		t.Errorf("after the file broke: %s", got)
	}
	issuer.AddKey("second", jose.EdDSA, ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)))
	issuer.DropOldKeys()
	save(string(issuer.JWKS()))
	eventually(t, "the old key's end", func() bool { return outcome(t, server, first) != "User:app" })
	if got := outcome(t, server, must(claims.Sign(issuer.Key()))); got != "User:app" {
		t.Errorf("the new key: %s", got)
	}
}

func TestClientKeepsItsTokenWhileTheIssuerIsDown(t *testing.T) {
	t.Parallel()
	issuer := must(harness.NewIssuer(time.Hour))
	issuer.Start()
	t.Cleanup(issuer.Close)
	settings := map[string]string{"oauthbearer.token.endpoint.url": issuer.URL + "/token"}
	usual := must(oauth.NewClient(setup(settings)))
	for range 3 {
		if _, _, err := usual.Authenticate(t.Context(), ""); err != nil || issuer.Issued.Load() != 1 {
			t.Fatalf("%d tokens were fetched: %v", issuer.Issued.Load(), err)
		}
	}

	// This one's token is always due for renewal.
	settings["login.refresh.window.factor"], settings["login.refresh.window.jitter"], settings["login.refresh.min.period.seconds"] = "0", "0", "0"
	eager := must(oauth.NewClient(setup(settings)))
	issuer.Down.Store(true)
	if _, _, err := eager.Authenticate(t.Context(), ""); !strings.Contains(fmt.Sprint(err), "status 503") {
		t.Errorf("without any token: %v", err)
	}
	issuer.Down.Store(false)
	_, before, _ := eager.Authenticate(t.Context(), "")
	issuer.Down.Store(true)
	if _, during, err := eager.Authenticate(t.Context(), ""); err != nil || string(during) != string(before) {
		t.Errorf("during the outage: %v", err)
	}
	run(t, eager.(login.Runner))
	issuer.Down.Store(false)
	eventually(t, "a renewal without a login", func() bool { return issuer.Issued.Load() > 2 })
}

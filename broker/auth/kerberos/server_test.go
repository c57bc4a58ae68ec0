package kerberos

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/jcmturner/gokrb5/v8/crypto"
	"github.com/jcmturner/gokrb5/v8/gssapi"
	"github.com/jcmturner/gokrb5/v8/iana/etypeID"
	"github.com/jcmturner/gokrb5/v8/messages"
	"github.com/sirupsen/logrus"
	"github.com/twmb/franz-go/pkg/sasl"

	"github.com/zurau-mq/zurau/broker/auth/jaas"
	"github.com/zurau-mq/zurau/broker/auth/kerberos/kerberostest"
	"github.com/zurau-mq/zurau/broker/auth/login"
	"github.com/zurau-mq/zurau/broker/config"
)

type (
	key    = kerberostest.Key
	minted = kerberostest.Ticket
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func errOf[T any](_ T, err error) error { return err }

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got error %v, want %q", err, text)
	}
}

func writeFile(t *testing.T, path, text string) string {
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func quietLog() *logrus.Entry { return logrus.NewEntry(&logrus.Logger{Out: io.Discard}) }

func setupOf(t *testing.T, options string) login.Setup {
	conf := writeFile(t, filepath.Join(t.TempDir(), "krb5.conf"), kerberostest.Conf)
	return login.Setup{
		Settings: &config.Security{Kerberos: config.Kerberos{SASLKerberosConf: conf, SASLKerberosRules: []string{"DEFAULT"}}}, Log: quietLog(),
		JAAS: must(jaas.ParseConfig(config.Secret("com.sun.security.auth.module.Krb5LoginModule required " + options + ";"))),
	}
}

// listenerOf returns the setup of a listener with those keys, and the path of its keytab.
func listenerOf(t *testing.T, keys ...key) (login.Setup, string) {
	path := filepath.Join(t.TempDir(), "kafka.keytab")
	kerberostest.WriteKeytab(t, path, keys...)
	return setupOf(t, `useKeyTab=true keyTab="FILE:`+path+`" principal="kafka/localhost"`), path
}

func serverOf(t *testing.T, keys ...key) login.Server {
	setup, _ := listenerOf(t, keys...)
	return must(NewServer(setup, new(Replays)))
}

func begin(t *testing.T, ticket minted, service string) (sasl.Session, []byte) {
	client := must(Open(setupOf(t, `useTicketCache=true ticketCache="`+ticket.Cache(t)+`"`)))
	session, first, err := client.Begin(t.Context(), Service{Name: service, Host: "LocalHost."})
	if err != nil {
		t.Fatal(err)
	}
	return session, first
}

func finish(t *testing.T, s login.Server, session sasl.Session, first []byte) (*login.Identity, error) {
	exchange := s.Start()
	offer, who, err := exchange.Step(t.Context(), first)
	if err != nil || who != nil {
		return who, err
	}
	_, choice, err := session.Challenge(offer)
	if err != nil {
		return nil, err
	}
	_, who, err = exchange.Step(t.Context(), choice)
	return who, err
}

func logIn(t *testing.T, s login.Server, ticket minted) (*login.Identity, error) {
	session, first := begin(t, ticket, "kafka")
	return finish(t, s, session, first)
}

func TestEachEncryptionTypeLogsIn(t *testing.T) {
	for _, enctype := range parseEnctypes("") {
		k := key{Enctype: enctype}
		if who, err := logIn(t, serverOf(t, k), minted{Key: k, Padding: 64 << 10}); err != nil || *who != (login.Identity{Principal: "User:alice"}) {
			t.Errorf("type %d: %v, %v", enctype, who, err)
		}
	}
}

func TestRefusalsNameTheirCause(t *testing.T) {
	s, other := serverOf(t, key{}, key{Service: "http/localhost"}), key{Service: "http/localhost"}
	for cause, ticket := range map[string]minted{
		"the ticket expired":                    {Age: 66 * time.Minute},
		"not valid yet":                         {Age: -6 * time.Minute},
		"the ticket was altered":                {Alter: func(k *messages.Ticket) { k.EncPart.Cipher[40] ^= 1 }},
		"malformed":                             {Alter: func(k *messages.Ticket) { k.EncPart.Cipher = []byte{1} }},
		"key version 7, and the keytab has [1]": {Key: key{Version: 7}},
		"encryption type 17":                    {Key: key{Enctype: etypeID.AES128_CTS_HMAC_SHA1_96}},
		`claims to be "alice@EXAMPLE.TEST"`:     {Client: "alice@OTHER.TEST", Claimed: "alice@EXAMPLE.TEST"},
		`claims to be "admin@EXAMPLE.TEST"`:     {Claimed: "admin@EXAMPLE.TEST"},
		`rules matches "alice@OTHER.TEST"`:      {Client: "alice@OTHER.TEST"},
		"is not the KDC's":                      {Key: other, Alter: func(k *messages.Ticket) { k.SName.NameString = []string{"kafka", "localhost"} }},
	} {
		wantError(t, errOf(logIn(t, s, ticket)), cause)
	}
	session, first := begin(t, minted{Key: other}, "http")
	wantError(t, errOf(finish(t, s, session, first)), `the ticket is for "http/localhost@EXAMPLE.TEST"`)

	// A ticket alone is not enough: the client must sign its last message with the ticket's key.
	session, first = begin(t, minted{}, "kafka")
	exchange := s.Start()
	offer, _, _ := exchange.Step(t.Context(), first)
	if _, who, err := exchange.Step(t.Context(), offer); who != nil || err == nil {
		t.Errorf("the broker's own offer was taken for the client's answer: %v", who)
	}
	offer[len(offer)-1] ^= 1
	_, _, err := session.Challenge(offer)
	wantError(t, err, "altered")
}

func TestALoginIsGoodOnceAndNotForLong(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		setup, _ := listenerOf(t, key{})
		replays := new(Replays)
		one, another := must(NewServer(setup, replays)), must(NewServer(setup, replays))
		session, first := begin(t, minted{}, "kafka")
		must(finish(t, one, session, first))
		for range 4 {
			time.Sleep(70 * time.Second)
			must(logIn(t, one, minted{}))
			wantError(t, errOf(finish(t, one, session, first)), "replay")
			wantError(t, errOf(finish(t, another, session, first)), "replay")
		}
		time.Sleep(time.Minute)
		wantError(t, errOf(finish(t, one, session, first)), "clock skew")
	})
}

func TestReplaysAreRefusedInBoundedMemory(t *testing.T) {
	var r Replays
	now := time.Now()
	admit := func(client string, i int) error {
		return r.admit(client, []byte{byte(i), byte(i >> 8), byte(i >> 16)}, now.Add(time.Minute+time.Duration(i)), now)
	}
	const logins = 2*generationSize + 10
	for i := range logins {
		if err := admit("busy", i); err != nil {
			t.Fatal(i, err)
		}
	}
	if h := r.clients["busy"]; len(h.current.seen)+len(h.previous.seen) > 2*generationSize {
		t.Error("nothing was dropped")
	}
	for _, i := range []int{0, 1, generationSize, generationSize + 1, logins - 1} {
		if err := admit("busy", i); !errors.Is(err, errReplay) {
			t.Errorf("login %d again: %v", i, err)
		}
	}
	wantError(t, admit("busy", -1), "clock is behind")
	if err := admit("quiet", 0); err != nil {
		t.Error("one client's logins kept out another:", err)
	}
	now = now.Add(time.Hour)
	if err := admit("quiet", 1); err != nil || len(r.clients) != 1 {
		t.Errorf("an hour later: %v, and %d clients are remembered", err, len(r.clients))
	}
}

func TestNoDamagedMessageLogsInAsAnother(t *testing.T) {
	for _, k := range []key{{}, {Enctype: etypeID.RC4_HMAC}} {
		s := serverOf(t, k).(*server)
		session, first := begin(t, minted{Key: k}, "kafka")
		for i := range first {
			s.replays = new(Replays)
			flipped := slices.Clone(first)
			flipped[i] ^= 1 << (i % 8)
			// Some bits, such as those of a name's type, mean nothing.
			if who, err := finish(t, s, session, flipped); err == nil && who.Principal != "User:alice" {
				t.Errorf("with byte %d changed: %v", i, who)
			}
			wantError(t, errOf(finish(t, s, session, first[:i])), "malformed")
		}
		w := session.(initiation).wrapper
		choice := must(w.wrap(noLayer))
		w.acceptor = true
		for i := range choice {
			flipped := slices.Clone(choice)
			flipped[i] ^= 1
			for _, message := range [][]byte{flipped, choice[:i]} {
				a := acceptance{server: s, wrapper: w, who: &login.Identity{}, offered: true}
				// RC4 leaves the sequence number, at 21, unsigned, and AES the rotation, at 6.
				if _, who, _ := a.Step(t.Context(), message); who != nil && (k.Enctype == 0 && i != 6 || k.Enctype != 0 && (i < 21 || i >= 25)) {
					t.Errorf("type %d: the last message was accepted with damage at %d", k.Enctype, i)
				}
			}
		}
	}
}

func TestTokensOfWindowsAreRead(t *testing.T) {
	session, _ := begin(t, minted{}, "kafka")
	client := session.(initiation).wrapper
	broker := wrapper{key: client.key, acceptor: true}
	signed := must(client.wrap(noLayer + "alice"))
	header := slices.Concat(signed[:2], []byte{sealed, 0xff, 0, 0}, signed[6:gssapi.HdrLen])
	encrypted := must(crypto.GetEncryptedData(append([]byte(noLayer), header...), client.key, wrapUsage(false), 0))
	for turn, token := range map[int][]byte{12: signed, 28: slices.Concat(header, encrypted.Cipher)} {
		token[7] = byte(turn)
		if err := broker.checkNoLayer(slices.Concat(token[:gssapi.HdrLen], token[len(token)-turn:], token[gssapi.HdrLen:len(token)-turn])); err != nil {
			t.Errorf("rotated by %d: %v", turn, err)
		}
	}
	wantError(t, broker.checkNoLayer(must(client.wrap("\x04\x00\x10\x00"))), "security layer")
}

func TestALoginEndsWithItsTicketOnlyWhereLoginsAreRenewed(t *testing.T) {
	setup, _ := listenerOf(t, key{})
	setup.Settings.ConnectionsMaxReauth = 24 * time.Hour
	who := must(logIn(t, must(NewServer(setup, new(Replays))), minted{Age: 50 * time.Minute}))
	if left := time.Until(who.Expires); left > 15*time.Minute || left < 12*time.Minute {
		t.Errorf("it has %s left, want the ticket's 10 minutes and the 5 of clock skew", left)
	}
}

func TestKeytabIsFollowed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		old, next := key{Version: 1}, key{Version: 2}
		setup, path := listenerOf(t, old)
		var log bytes.Buffer
		setup.Log = logrus.NewEntry(logrus.New())
		setup.Log.Logger.Out = &log
		s := must(NewServer(setup, new(Replays)))
		kerberostest.WriteKeytab(t, path, old, next)
		must(logIn(t, s, minted{Key: next}))
		must(logIn(t, s, minted{Key: old}))
		must(logIn(t, s, minted{Key: old, Alter: func(k *messages.Ticket) { k.EncPart.KVNO = 9 }}))

		whole := must(os.ReadFile(path))
		writeFile(t, path, string(whole[:len(whole)-3]))
		time.Sleep(2 * reloadInterval)
		must(logIn(t, s, minted{Key: old}))
		if text := log.String(); !strings.Contains(text, "is cut short") || strings.Contains(text, `\x05`) {
			t.Errorf("the log has:\n%s", text)
		}

		kerberostest.WriteKeytab(t, path, next)
		time.Sleep(2 * reloadInterval)
		wantError(t, errOf(logIn(t, s, minted{Key: old})), "key version 1")
	})
}

func TestBadEntriesAreNamed(t *testing.T) {
	_, keytab := listenerOf(t, key{})
	good := `useKeyTab=true keyTab="` + keytab + `" `
	for options, cause := range map[string]string{
		`principal="kafka/localhost"`:    "useKeyTab=true",
		good:                             "no principal",
		good + `principal="kafka/other"`: `no key for kafka/other@EXAMPLE.TEST, but for ["kafka/localhost@EXAMPLE.TEST"]`,
		`useKeyTab=true keyTab="/absent" principal="kafka/localhost"`: "no such file",
	} {
		wantError(t, errOf(NewServer(setupOf(t, options), nil)), cause)
		wantError(t, errOf(NewClient(setupOf(t, options))), cause)
	}
	setup := setupOf(t, good+`principal="kafka/localhost"`)
	wantError(t, errOf(NewClient(setup)), "needs sasl.kerberos.service.name")
	setup.JAAS[0].Options["serviceName"], setup.Settings.SASLKerberosServiceName = "one", "another"
	wantError(t, errOf(NewClient(setup)), "serviceName")

	cache := minted{}.Cache(t)
	for options, cause := range map[string]string{
		`ticketCache="/absent"`:                     "run kinit",
		`ticketCache="KEYRING:persistent:0"`:        "KRB5CCNAME=FILE:",
		`ticketCache="` + keytab + `"`:              "is not a ticket cache",
		`ticketCache="` + cache + `" principal=bob`: "belongs to alice@EXAMPLE.TEST",
		`ticketCache="` + cache + `"`:               "have expired",
	} {
		_, _, err := must(Open(setupOf(t, "useTicketCache=true "+options))).Begin(t.Context(), Service{Name: "other", Host: "localhost"})
		wantError(t, err, cause)
	}
}

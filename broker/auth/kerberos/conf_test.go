package kerberos

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/zurau-mq/zurau/broker/config"
)

func TestConfIsReadAsOperatorsWriteIt(t *testing.T) {
	included := t.TempDir()
	writeFile(t, filepath.Join(included, "crypto-policies"), "[libdefaults]\npermitted_enctypes = aes256-cts-hmac-sha1-96, camellia256-cts-cmac aes-sha2\n[realms]\nB.TEST =\n{\nkdc = [::1]\n}")
	writeFile(t, filepath.Join(included, "old.conf.rpmsave"), "[libdefaults]\ndefault_realm = WRONG")
	clean := "# Configuration snippets may be placed in this directory as well\nincludedir " + included + `

[logging]
[libdefaults]
 default_realm = A.TEST  # ours
 clockskew = 2m
 default_realm = SECOND
 default_tgs_enctypes = DEFAULT -aes128-cts -aes-sha2
[realms]
 A.TEST = {
  kdc = one.a.test
  auth_to_local = RULE:[1:$1@$0](.{3}@A.TEST)s/@.*//
  auth_to_local_names = {
    kdc = nobody
  }
  KDC = two.a.test:750
 }
[domain_realm]
 .b.test = B.TEST
 Own.b.test = A.TEST
 c.test = C.TEST
`
	for _, text := range []string{clean, "\ufeff" + strings.ReplaceAll(clean, "\n", " \r\n\r\n"), strings.ReplaceAll(clean, " = ", "\t=")} {
		conf := must(readConf(config.Kerberos{SASLKerberosConf: writeFile(t, filepath.Join(t.TempDir(), "krb5.conf"), text)}))
		kdcs := map[string][]string{}
		for _, realm := range conf.Realms {
			kdcs[realm.Realm] = realm.KDC
		}
		d := conf.LibDefaults
		got := fmt.Sprintln(d.DefaultRealm, d.Clockskew, d.DefaultTktEnctypeIDs, d.DefaultTGSEnctypeIDs, kdcs,
			[]string{realmOf(conf, "x.y.b.test"), realmOf(conf, "own.b.test"), realmOf(conf, "x.c.test"), realmOf(conf, "localhost")})
		if want := "A.TEST 2m0s [18 20 19] [18 23] map[A.TEST:[one.a.test:88 two.a.test:750] B.TEST:[[::1]:88]] [B.TEST A.TEST C.TEST ]\n"; got != want {
			t.Errorf("got  %swant %s", got, want)
		}
	}

	path := filepath.Join(included, "broken")
	for text, cause := range map[string]string{
		"include " + path: "includes itself", "include /absent": "no such file", "[realms]\n}": "broken, line 2", "[libdefaults]\nclockskew = soon": "clockskew",
	} {
		wantError(t, errOf(readConf(config.Kerberos{SASLKerberosConf: writeFile(t, path, text)})), cause)
	}
	conf := must(readConf(config.Kerberos{SASLKerberosConf: writeFile(t, path, ""), SASLKerberosRealm: "J.TEST", SASLKerberosKDC: "one:two:750:three"}))
	if got := fmt.Sprint(conf.Realms[0].Realm, conf.Realms[0].KDC); got != "J.TEST[one:88 two:750 three:88]" {
		t.Errorf("from Java's properties: %s", got)
	}
}

func TestConfTakesEverySpellingOfASwitch(t *testing.T) {
	for word, want := range map[string]bool{"": true, "fallback": true, "on": true, "Yes": true, "false": false, "Off": false, "nil": false} {
		text := fmt.Sprintf("[libdefaults]\ndns_canonicalize_hostname = %s\ndns_lookup_kdc = %[1]s\nqualify_shortname = \"\"\n", word)
		conf, err := readConf(config.Kerberos{SASLKerberosConf: writeFile(t, filepath.Join(t.TempDir(), "krb5.conf"), text)})
		if err != nil || conf.LibDefaults.DNSCanonicalizeHostname != want || conf.LibDefaults.DNSLookupKDC != want {
			t.Errorf("%q is not read as %t: %v", word, want, err)
		}
	}
}

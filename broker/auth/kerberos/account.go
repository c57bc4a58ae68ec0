package kerberos

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	krb5 "github.com/jcmturner/gokrb5/v8/config"

	"github.com/zurau-mq/zurau/broker/auth/jaas"
	"github.com/zurau-mq/zurau/broker/auth/login"
)

var errNoEntry = errors.New("GSSAPI needs a JAAS entry of com.sun.security.auth.module.Krb5LoginModule, in sasl.jaas.config or in the JAAS file")

// InEntries reports whether JAAS entries ask for Kerberos.
func InEntries(entries []jaas.Entry) bool { return slices.ContainsFunc(entries, isKerberos) }

func isKerberos(e jaas.Entry) bool { return strings.HasSuffix(e.Module, ".Krb5LoginModule") }

// account is what a Krb5LoginModule entry says: who logs in, and from which files.
type account struct {
	conf *krb5.Config
	// who has no name if the ticket cache is to say it.
	who principal
	// keytab and cache are paths. One of them may be empty.
	keytab, cache string
	serviceName   string
}

func readAccount(setup login.Setup) (a account, err error) {
	i := slices.IndexFunc(setup.JAAS, isKerberos)
	if i < 0 {
		return a, errNoEntry
	}
	entry, options := setup.JAAS[i], setup.JAAS[i].Options
	if a.conf, err = readConf(setup.Settings.Kerberos); err != nil {
		return a, err
	}
	a.serviceName = options["serviceName"]
	if name := options["principal"]; name != "" {
		if a.who = parsePrincipal(name, a.conf.LibDefaults.DefaultRealm); a.who.realm == "" {
			return a, fmt.Errorf("the JAAS principal %q has no realm, and krb5.conf has no default_realm", name)
		}
	}
	if entry.Is("useKeyTab") {
		a.keytab = filePath(cmp.Or(options["keyTab"], a.conf.LibDefaults.DefaultKeytabName))
	}
	if entry.Is("useTicketCache") {
		a.cache = filePath(cmp.Or(options["ticketCache"], os.Getenv("KRB5CCNAME"), fmt.Sprint("/tmp/krb5cc_", os.Getuid())))
	}
	switch {
	case a.keytab == "" && a.cache == "":
		return a, errors.New("the Krb5LoginModule entry needs useKeyTab=true or useTicketCache=true: Zurau asks for no password")
	case a.keytab != "" && !a.named():
		return a, errors.New("the Krb5LoginModule entry has useKeyTab=true, but no principal")
	}
	return a, nil
}

func (a account) named() bool { return a.who.realm != "" }

// filePath drops the type that may stand before a keytab's or a cache's path.
func filePath(name string) string {
	if kind, path, _ := strings.Cut(name, ":"); strings.EqualFold(kind, "FILE") || strings.EqualFold(kind, "WRFILE") {
		return path
	}
	return name
}

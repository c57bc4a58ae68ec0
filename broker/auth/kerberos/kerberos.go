// Package kerberos is the SASL mechanism GSSAPI (RFC 4752), for a listener and for whoever logs in to
// a broker or to ZooKeeper. It reads an operator's keytab, ticket cache and krb5.conf.
//
// A listener needs only its keytab, and never asks the KDC. A client asks it when it lacks a fresh
// ticket for a server. The cryptography and the messages' encodings are gokrb5's.
package kerberos

import (
	"errors"
	"strings"

	"github.com/jcmturner/gokrb5/v8/iana/nametype"
	"github.com/jcmturner/gokrb5/v8/types"
)

// Mechanism is the name that SASL has for Kerberos.
const Mechanism = "GSSAPI"

var errMalformed = errors.New("malformed Kerberos data")

// survive, when deferred, turns a panic into errMalformed. gokrb5 slices its input without checking the length.
func survive(err *error) {
	if recover() != nil {
		*err = errMalformed
	}
}

// principal is a Kerberos name with its realm.
type principal struct {
	name  types.PrincipalName
	realm string
}

// parsePrincipal reads NAME[/HOST][@REALM].
func parsePrincipal(text, defaultRealm string) principal {
	name, realm := types.ParseSPNString(text)
	if realm == "" {
		realm = defaultRealm
	}
	return principal{name, realm}
}

// ticketGranter is the service at the KDC of the realm at, which gives tickets for the realm of.
func ticketGranter(of, at string) principal {
	return principal{types.NewPrincipalName(nametype.KRB_NT_SRV_INST, "krbtgt/"+of), at}
}

func (p principal) String() string { return strings.Join(p.name.NameString, "/") + "@" + p.realm }

func (p principal) equal(other principal) bool {
	return p.realm == other.realm && p.name.Equal(other.name)
}

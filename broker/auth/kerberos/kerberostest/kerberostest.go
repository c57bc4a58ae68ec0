// Package kerberostest writes keytabs and ticket caches for tests that have no KDC.
package kerberostest

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/jcmturner/gofork/encoding/asn1"
	"github.com/jcmturner/gokrb5/v8/asn1tools"
	"github.com/jcmturner/gokrb5/v8/crypto"
	"github.com/jcmturner/gokrb5/v8/iana"
	"github.com/jcmturner/gokrb5/v8/iana/asnAppTag"
	"github.com/jcmturner/gokrb5/v8/iana/etypeID"
	"github.com/jcmturner/gokrb5/v8/iana/keyusage"
	"github.com/jcmturner/gokrb5/v8/keytab"
	"github.com/jcmturner/gokrb5/v8/messages"
	"github.com/jcmturner/gokrb5/v8/types"
)

const (
	// Realm is the default one in Conf.
	Realm = "EXAMPLE.TEST"
	// Conf is a krb5.conf that leads to no KDC.
	Conf = "[libdefaults]\ndefault_realm = " + Realm + "\ndns_lookup_kdc = false\ndns_canonicalize_hostname = false\n"
)

// Key is a service's. The zero value is version 1 of the AES key of kafka/localhost.
type Key struct {
	Service string
	Version uint8
	Enctype int32
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func keytabOf(t testing.TB, keys ...Key) *keytab.Keytab {
	all := keytab.New()
	for _, k := range keys {
		k = Key{cmp.Or(k.Service, "kafka/localhost"), cmp.Or(k.Version, 1), cmp.Or(k.Enctype, etypeID.AES256_CTS_HMAC_SHA1_96)}
		check(t, all.AddEntry(k.Service, Realm, fmt.Sprint(k), time.Now(), k.Version, k.Enctype))
	}
	return all
}

// WriteKeytab replaces the file at path.
func WriteKeytab(t testing.TB, path string, keys ...Key) {
	data, err := keytabOf(t, keys...).Marshal()
	check(t, err)
	check(t, os.WriteFile(path, data, 0o600))
}

// Ticket describes one. The zero value is alice's, for an hour from now.
type Ticket struct {
	Key Key
	// Client is NAME@REALM. The cache says that it is Claimed, if that is set.
	Client, Claimed string
	// Age is how long ago the ticket's hour began. The cache always says that it has just begun.
	Age time.Duration
	// Padding is the size of its authorization data, where Active Directory lists a user's groups.
	Padding int
	// Alter may change it after it has been sealed.
	Alter func(*messages.Ticket)
}

// Cache returns the path of a new ticket cache that holds only this ticket.
func (k Ticket) Cache(t testing.TB) string {
	service := keytabOf(t, k.Key).Entries[0]
	client := cmp.Or(k.Client, "alice@"+Realm)
	name, realm := types.ParseSPNString(client)
	session, began := keytabOf(t, Key{Service: client, Enctype: service.Key.KeyType}).Entries[0].Key, time.Now().UTC().Add(-k.Age)
	part, err := asn1.Marshal(messages.EncTicketPart{
		Flags: types.NewKrbFlags(), Key: session, CRealm: realm, CName: name, AuthTime: began, EndTime: began.Add(time.Hour),
		AuthorizationData: types.AuthorizationData{{ADType: 1, ADData: make([]byte, k.Padding)}},
	})
	check(t, err)
	ticket := messages.Ticket{TktVNO: iana.PVNO, Realm: Realm, SName: types.PrincipalName{NameString: service.Principal.Components}}
	ticket.EncPart, err = crypto.GetEncryptedData(asn1tools.AddASNAppTag(part, asnAppTag.EncTicketPart), service.Key, keyusage.KDC_REP_TICKET, int(service.KVNO))
	check(t, err)
	if k.Alter != nil {
		k.Alter(&ticket)
	}
	sealed, err := ticket.Marshal()
	check(t, err)

	owner, now := cmp.Or(k.Claimed, client), int(time.Now().Unix())
	file := cacheFile{5, 4, 0, 0}.name(owner).name(owner).name(service.Principal.String())
	file = append(file, 0, byte(session.KeyType)).text(string(session.KeyValue)).numbers(now, now, now+3600, 0)
	file = append(file, 0).numbers(0, 0, 0).text(string(sealed)).text("") // no flags, addresses or second ticket
	path := filepath.Join(t.TempDir(), "cache")
	check(t, os.WriteFile(path, file, 0o600))
	return path
}

// cacheFile is a ticket cache of version 4.
type cacheFile []byte

func (f cacheFile) numbers(values ...int) cacheFile {
	for _, v := range values {
		f = binary.BigEndian.AppendUint32(f, uint32(v))
	}
	return f
}

func (f cacheFile) text(s string) cacheFile { return append(f.numbers(len(s)), s...) }

func (f cacheFile) name(principal string) cacheFile {
	name, realm := types.ParseSPNString(principal)
	f = f.numbers(int(name.NameType), len(name.NameString)).text(realm)
	for _, part := range name.NameString {
		f = f.text(part)
	}
	return f
}

package kerberos

import (
	"cmp"
	"context"
	"net"
	"slices"
	"strings"
	"time"

	krb5 "github.com/jcmturner/gokrb5/v8/config"
	"github.com/jcmturner/gokrb5/v8/iana/nametype"
	"github.com/jcmturner/gokrb5/v8/types"
)

const lookupTimeout = 5 * time.Second

// Service says whose ticket a login needs: that of Name/Host.
type Service struct {
	Name, Host string
	// IP, if set, has the host go by the name that DNS gives this address, as ZooKeeper's Java client does.
	IP string
	// Realm is empty where krb5.conf is to say it.
	Realm string
}

// principal names a service as Java does, since the KDC knows it by no other name.
func (s Service) principal(conf *krb5.Config, clientRealm string) principal {
	ctx, cancel := context.WithTimeout(context.Background(), lookupTimeout)
	defer cancel()
	host := plainHost(s.Host)
	switch {
	case s.IP != "" || net.ParseIP(host) != nil:
		host = cmp.Or(nameOf(ctx, cmp.Or(s.IP, host)), host)
	case conf.LibDefaults.DNSCanonicalizeHostname:
		// DNS may add a domain to the name, but not replace it.
		ips, _ := net.DefaultResolver.LookupHost(ctx, host) // without an answer the name stays
		if full := nameOf(ctx, cmp.Or(ips...)); strings.HasPrefix(full, host+".") {
			host = full
		}
	}
	name := types.PrincipalName{NameType: nametype.KRB_NT_SRV_HST, NameString: []string{s.Name, host}}
	return principal{name, cmp.Or(s.Realm, realmOf(conf, host), conf.LibDefaults.DefaultRealm, clientRealm)}
}

// nameOf returns an address's name if that leads back to it, or else nothing.
func nameOf(ctx context.Context, ip string) string {
	names, _ := net.DefaultResolver.LookupAddr(ctx, ip) // many addresses have no name
	if len(names) == 0 {
		return ""
	}
	if ips, _ := net.DefaultResolver.LookupHost(ctx, plainHost(names[0])); !slices.Contains(ips, ip) {
		return ""
	}
	return plainHost(names[0])
}

func plainHost(name string) string { return strings.ToLower(strings.TrimSuffix(name, ".")) }

// realmOf looks a host up in [domain_realm], and then each of its domains, with and without the dot.
func realmOf(conf *krb5.Config, host string) (realm string) {
	for realm = conf.DomainRealm[host]; realm == "" && host != ""; {
		_, host, _ = strings.Cut(host, ".")
		realm = cmp.Or(conf.DomainRealm["."+host], conf.DomainRealm[host])
	}
	return realm
}

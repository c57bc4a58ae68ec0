package certs

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strings"
)

// This file has the rules for the names in a certificate: hosts, and the limits that an authority sets.

var (
	oidAlternativeNames = asn1.ObjectIdentifier{2, 5, 29, 17}
	oidNameConstraints  = asn1.ObjectIdentifier{2, 5, 29, 30}

	hostName = regexp.MustCompile(`^[\w*-]+(\.[\w-]+)*\.?$`)
)

// withCommonName gives a certificate that has no DNS name its common name as one, as Java does.
func withCommonName(c *x509.Certificate) *x509.Certificate {
	name := c.Subject.CommonName
	if len(c.DNSNames) > 0 || net.ParseIP(name) != nil || !hostName.MatchString(name) {
		return c
	}
	named := *c
	named.DNSNames = []string{name}
	named.Extensions = append(slices.Clip(c.Extensions), pkix.Extension{Id: oidAlternativeNames})
	return &named
}

// verifyHost also takes a wildcard for part of the first label, as in kafka-*.example.com.
func verifyHost(leaf *x509.Certificate, host string) error {
	leaf = withCommonName(leaf)
	if address, err := netip.ParseAddr(host); err == nil {
		return leaf.VerifyHostname(address.WithZone("").String())
	}
	label, domain, _ := strings.Cut(strings.TrimSuffix(host, "."), ".")
	for _, name := range leaf.DNSNames {
		pattern, itsDomain, _ := strings.Cut(name, ".")
		if strings.Contains(pattern, "*") && domain != "" && strings.EqualFold(domain, itsDomain) {
			if ok, _ := regexp.MatchString("(?i)^"+strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, ".*")+"$", label); ok {
				return nil
			}
		}
	}
	return leaf.VerifyHostname(host)
}

// checkCommonName holds a common name that stands for a host to the limits of
// the intermediate authorities in a verified path. Go looks only at alternative names.
func checkCommonName(path []*x509.Certificate) error {
	named := withCommonName(path[0])
	for i := 1; i < len(path)-1 && named != path[0]; i++ {
		if extension(path[i], oidNameConstraints) == nil {
			continue
		}
		options := x509.VerifyOptions{Roots: x509.NewCertPool(), Intermediates: x509.NewCertPool(), KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageAny}}
		options.Roots.AddCert(path[i])
		for _, c := range path[1:i] {
			options.Intermediates.AddCert(c)
		}
		if _, err := named.Verify(options); err != nil {
			return err
		}
	}
	return nil
}

// subjectLimits are the directory names in an authority's name constraints, as comparableName
// spells them. Go knows only other kinds, yet it is the subject that names a client.
type subjectLimits struct {
	permitted, excluded []string
	others              bool // it has a kind that Go does not know either
}

func subjectLimitsOf(c *x509.Certificate) (limits subjectLimits, err error) {
	value := extension(c, oidNameConstraints)
	if value == nil {
		return limits, nil
	}
	type subtrees []struct{ Base asn1.RawValue }
	var constraints struct {
		Permitted subtrees `asn1:"optional,tag:0"`
		Excluded  subtrees `asn1:"optional,tag:1"`
	}
	_, err = asn1.Unmarshal(value, &constraints)
	directoryNames := func(list subtrees) (names []string) {
		const email, dns, directory, uri, ip = 1, 2, 4, 6, 7
		for _, tree := range list {
			switch tree.Base.Tag {
			case directory:
				names = append(names, comparableName(tree.Base.Bytes))
			case email, dns, uri, ip:
			default:
				limits.others = true
			}
		}
		return names
	}
	limits.permitted, limits.excluded = directoryNames(constraints.Permitted), directoryNames(constraints.Excluded)
	return limits, err
}

// checkSubjectLimits takes a verified path, from the peer to the anchor.
func checkSubjectLimits(path []*x509.Certificate) error {
	for i, authority := range path {
		limits, err := subjectLimitsOf(authority)
		if err != nil {
			return err
		} else if len(limits.permitted)+len(limits.excluded) == 0 {
			continue
		}
		for j, link := range path[:i] {
			c, err := x509.ParseCertificate(link.Raw) // the link's names may have been changed
			if err != nil {
				return err
			} else if j > 0 && selfIssued(c) {
				continue
			}
			within := func(limit string) bool { return strings.HasPrefix(comparableName(c.RawSubject), limit) }
			if slices.ContainsFunc(limits.excluded, within) || len(limits.permitted) > 0 && !slices.ContainsFunc(limits.permitted, within) {
				return fmt.Errorf("the name constraints of %q do not allow %q", authority.Subject, subjectOf(c))
			}
		}
	}
	return nil
}

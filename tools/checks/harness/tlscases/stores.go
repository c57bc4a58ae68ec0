package tlscases

import (
	"path/filepath"
	"strings"
)

// storeCases use the files in stores/, which its README describes.
func storeCases(dir string) []Case {
	store := func(kind, file string) Settings {
		s := Settings{"ssl." + kind + ".location": filepath.Join(dir, file), "ssl." + kind + ".type": strings.ToUpper(filepath.Ext(file)[1:])}
		if s["ssl."+kind+".type"] == "PEM" {
			return s
		}
		return s.with("ssl."+kind+".password", "hunter2", "ssl."+kind+".type", strings.Replace(s["ssl."+kind+".type"], "P12", "PKCS12", 1))
	}
	side := func(keys, trust string, more ...string) Settings {
		s := store("keystore", keys).with("ssl.client.auth", "required")
		for key, value := range store("truststore", trust) {
			s[key] = value
		}
		return s.with(more...)
	}
	pair := func(name string, server Settings, client, sees, fault string) Case {
		return Case{Name: name, Server: server, Client: side(client, "ca.pem"), Host: "broker", Sees: sees, Fault: fault}
	}
	keys := func(file, fault string, more ...string) Case {
		c := pair(file+" "+strings.Join(more, " "), side(file, "ca.pem", more...), "alice.pem", alice, fault)
		if fault != "" {
			c.Sees = ""
		}
		return c
	}
	const (
		keyPassword, suites = "ssl.key.password", "ssl.cipher.suites"
		twin                = "CN=broker,OU=twin|CN=alice"
	)
	noPassword := func(file string) Settings {
		s := side("broker.p12", file)
		delete(s, "ssl.truststore.password")
		return s
	}
	oldSuites := keys("broker.p12", "", suites, "TLS_DHE_RSA_WITH_AES_256_GCM_SHA384,TLS_RSA_WITH_AES_256_GCM_SHA384")
	oldSuites.Client = oldSuites.Client.with(suites, oldSuites.Server[suites])
	return []Case{
		pair("one PKCS12 file as both stores, and a client of its authority", side("broker.p12", "broker.p12"), "alice.pem", "", "didn't provide a certificate"),
		pair("one JKS file as both stores, and a client of its authority", side("broker.jks", "broker.jks"), "alice.pem", "", "didn't provide a certificate"),
		pair("one PKCS12 file with its authority as trusted", side("two-keys.p12", "two-keys.p12"), "alice.pem", twin, ""),
		pair("a PKCS12 trust store whose certificates are not marked", side("broker.p12", "unmarked.p12"), "alice.pem", "", "keytool -importcert"),
		pair("a PKCS12 trust store that needs no password", noPassword("open-trust.p12"), "alice.pem", alice, ""),
		pair("a PKCS12 trust store without its password", noPassword("two-keys.p12"), "alice.pem", "", "password is not set"),
		pair("a trust store in OpenSSL's own form", side("broker.p12", "trusted.pem"), "alice.pem", alice, ""),
		pair("two keys in JKS", side("two-keys.jks", "ca.pem"), "alice.pem", twin, ""),
		pair("an RSA and an EC key", side("two-kinds.p12", "ca.pem"), "alice.pem", "CN=broker,OU=ec|CN=alice", ""),
		pair("an RSA and an EC key, and a suite for RSA", side("two-kinds.p12", "ca.pem", suites, "TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256"), "alice.pem", alice, ""),
		pair("an expired key beside a good one, for PKIX", side("one-expired.p12", "ca.pem", "ssl.keymanager.algorithm", "PKIX"), "alice.pem", alice, ""),
		pair("a negative serial number", side("broker.p12", "ca.pem"), "negative.pem", alice, ""),
		keys("broker.p12", ""),
		keys("broker.p12", "password is wrong", "ssl.keystore.password", "hunter3"),
		keys("legacy.p12", ""),
		keys("sha384.p12", ""),
		keys("open-lengths.p12", ""),
		keys("key-password.p12", "", keyPassword, "hunter3"),
		keys("key-password.p12", keyPassword),
		keys("pbe-sha1-3des.pem", "", keyPassword, "hunter2"),
		keys("pbe-sha1-3des.pem", keyPassword, keyPassword, "hunter3"),
		keys("pbe-sha1-rc2-128.pem", "", keyPassword, "hunter2"),
		keys("pbe-sha1-rc4-128.pem", "", keyPassword, "hunter2"),
		keys("pbe-md5-des.pem", "", keyPassword, "hunter2"),
		unlikeJava(keys("aes256.pem", "", keyPassword, "hunter2")),
		unlikeJava(keys("scrypt.pem", "", keyPassword, "hunter2")),
		keys("traditional.pem", "-v1 PBE-SHA1-3DES", keyPassword, "hunter2"),
		unlikeJava(keys("broker.jceks", "-deststoretype PKCS12")),
		unlikeJava(keys("pss.p12", "-keyalg RSA")),
		oldSuites,
		keys("broker.p12", "cipher suite", suites, "TLS_RSA_WITH_3DES_EDE_CBC_SHA"),
	}
}

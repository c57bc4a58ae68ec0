package harness

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"

	"github.com/twmb/franz-go/pkg/sasl"

	"github.com/zurau-mq/zurau/broker/auth"
	"github.com/zurau-mq/zurau/broker/config"
)

// KDC is MIT Kerberos's key server for one realm, on loopback. Its services are at the host localhost.
type KDC struct {
	Server
	Realm string
	// Conf is the krb5.conf of all the KDCs in one folder. The first one's realm is the default.
	Conf string
}

const (
	sharedConf = `includedir %s
[libdefaults]
default_realm = %s
dns_lookup_kdc = false
dns_lookup_realm = false
udp_preference_limit = 1
allow_weak_crypto = true
allow_rc4 = true
renew_lifetime = 1d
`
	kdcConf = `[kdcdefaults]
kdc_listen = ""
kdc_tcp_listen = %s
[realms]
%s = {
  database_name = %[3]s/database
  key_stash_file = %[3]s/stash
  max_renewable_life = 1d
  supported_enctypes = aes256-cts:normal aes128-cts:normal
}
[logging]
default = STDERR
`
)

// StartKDC makes a realm under dir, and serves it until Kill.
func StartKDC(ctx context.Context, dir string, ports *Ports, realm string) (*KDC, error) {
	port, err := ports.Reserve(1)
	if err != nil {
		return nil, err
	}
	k, realms := &KDC{Realm: realm, Conf: filepath.Join(dir, "krb5.conf")}, filepath.Join(dir, "krb5.conf.d")
	k.Name = "kdc-" + realm
	k.Dir, k.Addr = filepath.Join(dir, k.Name), hostPort(loopback, port)
	profile := filepath.Join(k.Dir, "kdc.conf")
	k.Env = []string{"KRB5_CONFIG=" + k.Conf, "KRB5_KDC_PROFILE=" + profile, "PATH=" + os.Getenv("PATH") + ":/usr/sbin"}
	err = errors.Join(os.MkdirAll(k.Dir, 0o755), os.MkdirAll(realms, 0o755),
		os.WriteFile(profile, fmt.Appendf(nil, kdcConf, k.Addr, realm, k.Dir), 0o644),
		os.WriteFile(filepath.Join(realms, realm+".conf"), fmt.Appendf(nil, "[realms]\n%s = {\n  kdc = %s\n}\n", realm, k.Addr), 0o644))
	if _, missing := os.Stat(k.Conf); missing != nil {
		err = errors.Join(err, os.WriteFile(k.Conf, fmt.Appendf(nil, sharedConf, realms, realm), 0o644))
	}
	if err == nil {
		_, err = k.program("kdb5_util", "create", "-s", "-P", "master").Output(ctx)
	}
	if err != nil {
		return nil, err
	}
	return k, k.Start(ctx)
}

// program is one of the KDC's own. env finds it by the PATH in Env.
func (k *KDC) program(name string, args ...string) Command {
	return Command{Args: append([]string{"env", name, "-r", k.Realm}, args...), Env: k.Env}
}

// Start starts it again, and waits until it listens.
func (k *KDC) Start(ctx context.Context) error {
	if err := k.launch(k.program("krb5kdc", "-n"), os.DevNull); err != nil {
		return err
	}
	return k.waitUntil(ctx, func(ctx context.Context) error {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", k.Addr)
		if err != nil {
			return err
		}
		return conn.Close()
	})
}

// Admin runs a command of kadmin.
func (k *KDC) Admin(ctx context.Context, command string) error {
	_, err := k.program("kadmin.local", strings.Fields(command)...).Output(ctx)
	return err
}

// Add makes principals, each with a Keytab. They must pre-authenticate, as they must with Active Directory.
func (k *KDC) Add(ctx context.Context, names ...string) (err error) {
	for _, name := range names {
		err = errors.Join(err, k.Admin(ctx, "addprinc -randkey +requires_preauth "+name), k.Admin(ctx, "ktadd -k "+k.Keytab(name)+" "+name))
	}
	return err
}

// Keytab is the file with a principal's keys.
func (k *KDC) Keytab(name string) string {
	return filepath.Join(k.Dir, strings.ReplaceAll(name, "/", "_")+".keytab")
}

// Entry is the JAAS entry that logs in as a principal.
func (k *KDC) Entry(name string) string {
	return fmt.Sprintf(`com.sun.security.auth.module.Krb5LoginModule required useKeyTab=true storeKey=true keyTab="%s" principal="%s@%s";`, k.Keytab(name), name, k.Realm)
}

// JavaFlag names Conf to a JVM, or in KAFKA_OPTS to Zurau.
func (k *KDC) JavaFlag() string { return "-Djava.security.krb5.conf=" + k.Conf }

// Login is Zurau's own client, as a principal, for brokers that are kafka/localhost.
func (k *KDC) Login(name string) (sasl.Mechanism, error) {
	return auth.ClientLogin("GSSAPI", &config.Security{
		SASLJAASConfig: config.Secret(k.Entry(name)), Kerberos: config.Kerberos{SASLKerberosServiceName: "kafka", SASLKerberosConf: k.Conf},
	}, "")
}

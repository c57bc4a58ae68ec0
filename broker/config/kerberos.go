package config

// Kerberos is the settings of the mechanism GSSAPI. The keytab and the principal are in its JAAS entry.
type Kerberos struct {
	SASLKerberosServiceName string   `key:"sasl.kerberos.service.name" is:"stored" help:"The first part of the brokers' Kerberos principals, usually kafka."`
	SASLKerberosRules       []string `key:"sasl.kerberos.principal.to.local.rules" default:"DEFAULT" is:"stored" help:"Rules that turn a Kerberos principal into a user name."`
	SASLKerberosConf        string   `key:"sasl.kerberos.krb5.conf" is:"own" help:"The krb5.conf file; KRB5_CONFIG or /etc/krb5.conf unless set. java.security.krb5.conf in KAFKA_OPTS sets this too."`
	SASLKerberosRealm       string   `key:"sasl.kerberos.realm" is:"own" help:"The default realm, over that of krb5.conf. java.security.krb5.realm in KAFKA_OPTS sets this too."`
	SASLKerberosKDC         string   `key:"sasl.kerberos.kdc" is:"own" help:"The default realm's KDCs, over those of krb5.conf. java.security.krb5.kdc in KAFKA_OPTS sets this too."`
}

// ZooKeeperSASL is the settings of the login to ZooKeeper. They have the names of
// the Java client's system properties, and are read from KAFKA_OPTS too.
type ZooKeeperSASL struct {
	ZookeeperSASLClient       bool   `key:"zookeeper.sasl.client" default:"true" is:"own" help:"Log in by SASL if the JAAS file has the section. Unless set, not together with zookeeper.digest.username."`
	ZookeeperSASLSection      string `key:"zookeeper.sasl.clientconfig" default:"Client" is:"own" help:"The section of the JAAS file for ZooKeeper."`
	ZookeeperSASLServiceName  string `key:"zookeeper.sasl.client.username" default:"zookeeper" is:"own" help:"The first part of ZooKeeper's Kerberos principals."`
	ZookeeperSASLCanonicalize bool   `key:"zookeeper.sasl.client.canonicalize.hostname" default:"true" is:"own" help:"Take the host in those principals from reverse DNS."`
	ZookeeperServerPrincipal  string `key:"zookeeper.server.principal" is:"own" help:"One principal, NAME/HOST, for all of ZooKeeper's servers."`
	ZookeeperServerRealm      string `key:"zookeeper.server.realm" is:"own" help:"ZooKeeper's realm, where krb5.conf does not give it."`
}

// HasZooKeeperCredentials reports whether the settings give an identity in ZooKeeper by digest or TLS. A JAAS file may give one too.
func (b *Broker) HasZooKeeperCredentials() bool {
	return b.ZookeeperDigestUsername != "" || b.ZookeeperSSLClientEnable && b.ZookeeperSSLKeystoreLocation != ""
}

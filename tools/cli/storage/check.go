package storage

import (
	"errors"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/zurau-mq/zurau/broker/auth"
	"github.com/zurau-mq/zurau/broker/auth/certs"
	"github.com/zurau-mq/zurau/broker/config"
	"github.com/zurau-mq/zurau/logstore/disk"
	"github.com/zurau-mq/zurau/logstore/logdir"
	"github.com/zurau-mq/zurau/tools/cli/command"
	"github.com/zurau-mq/zurau/tools/cli/connect"
	"github.com/zurau-mq/zurau/zkmeta"
	"github.com/zurau-mq/zurau/zkmeta/zkclient"
)

func Check() command.Command {
	return command.Command{
		Name: "check",
		Summary: "Tell whether Zurau can take a broker's place, and what would differ.\n" +
			"It only reads, so the broker may be running. The status is 1 if anything blocks the switch.",
		Operands: "FILE",
		Examples: []string{"zurau check config/server.properties"},
		Flags:    []cli.Flag{connect.OverrideFlag(), command.JSONFlag()},
		Run:      checkBroker,
	}
}

// A brokerCheck gathers the findings on one broker.
type brokerCheck struct {
	*command.Call
	values   config.Properties
	inForce  *config.Broker // with the settings in ZooKeeper, once those are read
	findings []config.Finding
}

func (k *brokerCheck) add(class config.Class, key, reason, remedy string) {
	k.findings = append(k.findings, config.Finding{Key: key, Class: class, Reason: strings.TrimSuffix(reason, ".") + ".", Remedy: remedy})
}

func checkBroker(c *command.Call) error {
	sources, err := connect.BrokerFile(c)
	if err != nil {
		return err
	}
	k := brokerCheck{Call: c}
	if k.values, err = config.Read(sources); err != nil {
		return err
	}
	k.findings = config.Review(k.values)
	// The cluster and the directories are checked only if the settings are valid, since those say where they are.
	if settings, err := config.New(k.values); err == nil {
		if err := auth.Check(settings); err != nil {
			k.add(config.Blocking, "", err.Error(), "")
		} else if err := auth.TryKerberos(c.Ctx, settings); err != nil {
			k.add(config.Blocking, "", err.Error(), "Run the check where the broker runs, while the KDC is up.")
		}
		k.inForce = settings
		k.checkCluster(settings)
		k.findings = append(k.findings, certs.Review(k.inForce)...)
	} else if !k.blocked() {
		k.add(config.Blocking, "", err.Error(), "")
	}
	if err := errors.Join(c.Ctx.Err(), command.PrintList(c, k.findings, k.print)); err != nil {
		return err
	}
	if k.blocked() {
		return command.ErrReported
	}
	return nil
}

func (k *brokerCheck) blocked() bool {
	return slices.ContainsFunc(k.findings, func(f config.Finding) bool { return f.Class.FailsCheck() })
}

func (k *brokerCheck) checkCluster(settings *config.Broker) {
	cluster, err := k.checkZooKeeper(settings)
	if errors.Is(err, zkclient.ErrLogin) || errors.Is(err, zkmeta.ErrSASL) {
		k.add(config.Blocking, "zookeeper.connect", err.Error(), "Run the check with the broker's KAFKA_OPTS.")
	} else if err != nil {
		k.add(config.Blocking, "zookeeper.connect", err.Error(), "Run the check where the broker runs, while ZooKeeper is up.")
	}
	if settings, err = settings.InCluster(cluster.Native); err != nil {
		k.add(config.Blocking, "", err.Error(), "")
		return
	}
	warnings, err := logdir.Check(disk.OS{}, settings.LogDirs, logdir.Identity{BrokerID: settings.BrokerID, ClusterID: cluster.ID})
	if err != nil {
		k.add(config.Blocking, "log.dirs", err.Error(), "Zurau leaves these directories as they are.")
	}
	for _, warning := range warnings {
		k.add(config.Advice, "log.dirs", warning, "")
	}
	for _, dir := range settings.LogDirs {
		if id, err := logdir.ReadIdentity(disk.OS{}, []string{dir}); err == nil && id.BrokerID < 0 {
			k.add(config.Advice, "log.dirs", "No broker has used "+dir+", so Zurau would start it empty", "Check the path, the host and the working directory.")
		}
	}
}

func (k *brokerCheck) checkZooKeeper(settings *config.Broker) (cluster zkmeta.Cluster, _ error) {
	session, err := connect.AsBroker(k.Call, settings)
	if err != nil {
		return cluster, err
	}
	if cluster, err = session.Cluster.Get(k.Ctx); errors.Is(err, zkclient.ErrNoNode) {
		k.add(config.Advice, "zookeeper.connect", "There is no cluster here, so Zurau would make a new one", "Check the chroot.")
		return zkmeta.Cluster{Native: true}, nil
	} else if err != nil {
		return cluster, err
	}
	if _, err := session.Protection.Check(k.Ctx); err != nil {
		return cluster, err
	}
	controller, err := session.Controller.Get(k.Ctx)
	if err != nil && !errors.Is(err, zkclient.ErrNoNode) {
		return cluster, err
	}
	if controller.Migrating {
		k.add(config.Blocking, "/controller", "A KRaft controller has taken over: a migration is under way", "Revert the migration first.")
	}
	return cluster, errors.Join(k.checkStored(session, settings, cluster.Native), k.checkOffsetZnodes(session, settings, cluster), k.checkQuotas(session, settings))
}

func (k *brokerCheck) print() {
	for _, section := range []struct {
		class    config.Class
		title    string
		keysOnly bool
	}{
		{config.Honoured, "Honoured", true},
		{config.JVMOnly, "Only for the JVM, and not needed", true},
		{config.Ignored, "Ignored", false},
		{config.Unknown, "Unknown, and ignored", false},
		{config.Advice, "Worth changing", false},
		{config.Differs, "Would not work as in Kafka", false},
		{config.Blocking, "Blocks the switch", false},
	} {
		findings := slices.DeleteFunc(slices.Clone(k.findings), func(f config.Finding) bool { return f.Class != section.class })
		if len(findings) == 0 {
			continue
		}
		k.Printf("%s:\n", section.title)
		for _, f := range findings {
			if section.keysOnly {
				f = config.Finding{Key: f.Key}
			}
			k.Printf("  %s\n", command.Printable(strings.TrimSuffix(strings.ReplaceAll(f.String(), "\n", " "), ":")))
		}
		k.Printf("\n")
	}
	if k.blocked() {
		k.Printf("Zurau cannot take this broker's place yet. Put that right, and check again.\n")
	} else {
		k.Printf("Zurau can take this broker's place.\n")
	}
}

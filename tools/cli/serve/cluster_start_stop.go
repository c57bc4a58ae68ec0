package serve

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"

	javaproperties "github.com/magiconair/properties"
	"golang.org/x/sync/errgroup"

	"github.com/zurau-mq/zurau/broker/config"
	"github.com/zurau-mq/zurau/tools/cli/command"
)

func startCluster(c *command.Call) error {
	l, err := loadCluster(c)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	before := *l
	if err := l.applyFlags(c); err != nil {
		return err
	}
	if err := l.checkChange(&before); err != nil {
		return err
	}
	ids, err := l.chosenBrokers(c)
	if err != nil {
		return err
	}
	// Settings are checked before they are remembered, or a bad one would stick.
	settings := map[int]config.Properties{}
	for _, id := range ids {
		if settings[id], err = l.brokerSettings(id); err != nil {
			return err
		}
	}
	if err := l.save(); err != nil {
		return err
	}
	l.warnOfExposure(c)
	if l.ZooKeeper == "" {
		bound, _ := l.hosts()
		zookeeper := l.zookeeper()
		outcome, err := zookeeper.start(c, "zookeeper", "--dir", zookeeper.base, "--host", bound, "--port", strconv.Itoa(l.ZooKeeperPort))
		if err != nil {
			return err
		}
		if !c.IsSet("broker") || outcome != alreadyRunning {
			c.Printf("ZooKeeper %s on %s\n", outcome, l.zookeeperAddress())
		}
	}
	if err := l.startBrokers(c, ids, settings); err != nil {
		return err
	}
	if !c.IsSet("broker") {
		c.Printf("Data and logs are in %s\n", l.dir)
		printNextSteps(c, l.zookeeperAddress(), l.brokerAddress(1), l.Brokers)
	}
	return nil
}

// checkChange refuses a new shape that would lose track of running processes.
func (l *localCluster) checkChange(old *localCluster) error {
	moved := l.BasePort != old.BasePort || l.zookeeperAddress() != old.zookeeperAddress() || l.Host != old.Host
	running := old.zookeeper().pidFile().holder() > 0 && moved
	for id := 1; id <= old.Brokers; id++ {
		running = running || (moved || id > l.Brokers) && old.broker(id).pidFile().holder() > 0
	}
	if running {
		return fmt.Errorf("The cluster in %s is running. Stop it before you change its addresses or take brokers away.", l.dir)
	}
	return nil
}

func (l *localCluster) warnOfExposure(c *command.Call) {
	if bound, _ := l.hosts(); !net.ParseIP(bound).IsLoopback() {
		c.Warnf("Warning: with --host, whoever can reach this machine can read and change the cluster.")
	}
}

func (l *localCluster) startBrokers(c *command.Call, ids []int, settings map[int]config.Properties) error {
	done, failures := make([]string, len(ids)), make([]error, len(ids))
	var starting errgroup.Group
	for i, id := range ids {
		starting.Go(func() error {
			broker := l.broker(id)
			if failures[i] = writeProperties(broker.base+".properties", settings[id]); failures[i] == nil {
				done[i], failures[i] = broker.start(c, "broker", broker.base+".properties")
			}
			return failures[i]
		})
	}
	err := starting.Wait()
	page := ""
	for i, id := range ids {
		if failures[i] == nil {
			c.Printf("Broker %d %s on %s\n", id, done[i], l.brokerAddress(id))
		}
		if page == "" && done[i] == "started" {
			page = l.statusPage(settings[id])
		}
		if done[i] == alreadyRunning && len(c.Given("override", "config")) > 0 {
			c.Notef("Warning: broker %d gets the new settings only when it is stopped and started.", id)
		}
	}
	if page != "" {
		c.Printf("The status page is at %s\n", page)
	}
	if err != nil {
		return fmt.Errorf("%w\nWhat did start is still running; stop-cluster.sh stops it.", err)
	}
	return nil
}

// statusPage returns a broker's URL, or "" if it has none or chooses the port itself.
func (l *localCluster) statusPage(settings config.Properties) string {
	host, port, err := net.SplitHostPort(settings["http.listener"])
	if err != nil || port == "0" {
		return ""
	}
	if host == "" || net.ParseIP(host).IsUnspecified() {
		_, host = l.hosts()
	}
	scheme := "http"
	if strings.EqualFold(settings["http.ssl.enable"], "true") {
		scheme = "https"
	}
	return scheme + "://" + net.JoinHostPort(host, port) + "/"
}

func writeProperties(path string, settings config.Properties) error {
	file := javaproperties.NewProperties()
	file.DisableExpansion = true
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		file.MustSet(key, settings[key]) // Only expansion can fail.
	}
	// The byte-order mark has it read as UTF-8. The library cannot write ISO 8859-1.
	content := bytes.NewBufferString("\ufeff# Written anew at each start.\n")
	if _, err := file.Write(content, javaproperties.UTF8); err != nil {
		return err
	}
	return writePrivate(path, content.Bytes())
}

const alreadyRunning = "is already running"

// start starts or resumes the process, and says which.
func (p clusterProcess) start(c *command.Call, args ...string) (outcome string, err error) {
	state, _ := p.state()
	if err := os.RemoveAll(p.pauseMark()); err != nil {
		return "", err
	}
	switch state {
	case "running":
		return alreadyRunning, nil
	case "paused":
		return "resumed", p.pidFile().signal(syscall.SIGCONT)
	}
	// The properties file already has these variables' settings, and they must not override the broker's own.
	environ := slices.DeleteFunc(os.Environ(), config.GivesSetting)
	if err := startDetached(c.Ctx, append(args, "--pid-file", string(p.pidFile())), environ, p.base+".log"); err != nil {
		return "", fmt.Errorf("%s did not start: %w", p.name, err)
	}
	return "started", nil
}

// printNextSteps shows commands that work as typed, from where the user is.
func printNextSteps(c *command.Call, zookeeper, broker string, brokers int) {
	tool := func(classic, name string) string {
		if link, ok := strings.CutSuffix(c.Program, "zurau"); ok {
			if _, err := exec.LookPath(link + classic); err == nil {
				return link + classic
			}
		}
		return c.Program + " " + name
	}
	c.Printf("\nTry:\n")
	c.Printf("  %s --zookeeper %s --create --partitions 1 --replication-factor %d --topic first\n", tool("kafka-topics.sh", "topics"), zookeeper, min(brokers, 3))
	c.Printf("  echo hello | %s --broker-list %s --topic first\n", tool("kafka-console-producer.sh", "console-producer"), broker)
	c.Printf("  %s --bootstrap-server %s --topic first --from-beginning\n", tool("kafka-console-consumer.sh", "console-consumer"), broker)
}

func stopCluster(c *command.Call) error {
	if err := c.Excludes("kill", "pause"); err != nil {
		return err
	}
	l, err := loadCluster(c)
	if err != nil {
		return err
	}
	ids, err := l.chosenBrokers(c)
	if err != nil {
		return err
	}
	var processes []clusterProcess
	for _, id := range slices.Backward(ids) {
		processes = append(processes, l.broker(id))
	}
	if !c.IsSet("broker") && l.ZooKeeper == "" {
		processes = append(processes, l.zookeeper())
	}
	// All are killed or paused at one moment. For a clean stop all are resumed first,
	// since a broker that stops needs the controller and ZooKeeper.
	first, outcome := syscall.SIGCONT, "stopped"
	if c.Bool("kill") {
		first, outcome = syscall.SIGKILL, "killed"
	} else if c.Bool("pause") {
		first, outcome = syscall.SIGSTOP, "paused"
	}
	pids := make([]int, len(processes))
	for i, p := range processes {
		pids[i] = p.pidFile().holder()
		if err := p.pidFile().signal(first); err != nil {
			return err
		}
	}
	for i, p := range processes {
		switch {
		case pids[i] == 0:
			c.Printf("%s is not running\n", p.name)
			continue
		case c.Bool("pause"):
			err = os.WriteFile(p.pauseMark(), nil, 0o600)
		default:
			err = p.pidFile().stop(c.Ctx, syscall.SIGTERM)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", p.name, err)
		}
		c.Printf("%s %s\n", p.name, outcome)
	}
	return nil
}

package cli

import (
	"fmt"
	"os"
	"slices"
	"syscall"
)

func stopCluster(c *call) error {
	if err := c.excludes("kill", "pause"); err != nil {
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
	// All crash or freeze at one moment. Or all go on, since a broker that stops
	// needs the controller and ZooKeeper.
	first, did := syscall.SIGCONT, "stopped"
	if c.Bool("kill") {
		first, did = syscall.SIGKILL, "killed"
	} else if c.Bool("pause") {
		first, did = syscall.SIGSTOP, "paused"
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
			c.printf("%s is not running\n", p.name)
			continue
		case c.Bool("pause"):
			err = os.WriteFile(p.pauseMark(), nil, 0o600)
		default:
			err = p.pidFile().stop(c.ctx, syscall.SIGTERM)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", p.name, err)
		}
		c.printf("%s %s\n", p.name, did)
	}
	return nil
}

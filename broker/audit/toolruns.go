package audit

import (
	"fmt"
	"strings"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/zurau-mq/zurau/broker/common"
	"github.com/zurau-mq/zurau/zkmeta"
)

// ToolRun logs what a tool says that it has changed in ZooKeeper. Nothing proves its user and host,
// so they are not given as a principal and an address.
func (l *Log) ToolRun(run zkmeta.ToolRun) {
	writes := strings.Join(run.Writes, ", ")
	if run.More > 0 {
		writes += fmt.Sprintf(" and %d more", run.More)
	}
	l.always.WithFields(logrus.Fields{
		"os_user": common.Clip(run.User), "hostname": common.Clip(run.Host), "command": run.Command, "at": run.Time.Format(time.RFC3339), "znodes": writes,
	}).Info("change: made in ZooKeeper")
}

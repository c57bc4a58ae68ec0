package connect

import (
	"context"
	"os"
	"os/user"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/zurau-mq/zurau/broker/admin"
	"github.com/zurau-mq/zurau/broker/audit"
	"github.com/zurau-mq/zurau/broker/common"
	"github.com/zurau-mq/zurau/tools/cli/command"
	"github.com/zurau-mq/zurau/zkmeta"
	"github.com/zurau-mq/zurau/zkmeta/zkclient"
)

// maxNoted is how many writes, and how many options, a note lists.
const maxNoted = 100

// toolRun collects what a command writes to ZooKeeper, for the brokers' log of changes.
type toolRun struct {
	mu   sync.Mutex
	note zkmeta.ToolRun
}

func (r *toolRun) wrote(ops []zkclient.Op) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, op := range ops {
		switch {
		case op.Action() == "":
		case len(r.note.Writes) < maxNoted:
			r.note.Writes = append(r.note.Writes, op.Action()+" "+common.Clip(op.Path))
		default:
			r.note.More++
		}
	}
}

// leave leaves the note if anything was written, also after Ctrl-C.
func (r *toolRun) leave(c *command.Call, session *zkmeta.Session) {
	r.mu.Lock()
	note := r.note
	r.mu.Unlock()
	if len(note.Writes) == 0 {
		return
	}
	note.Time, note.Command = time.Now(), commandLine(c)
	note.Host, _ = os.Hostname() // The note is of use without either name.
	if me, err := user.Current(); err == nil {
		note.User = me.Username
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(c.Ctx), ContactTimeout)
	defer cancel()
	if err := session.LeaveToolRun(ctx, note); err != nil {
		c.Warnf("Warning: the brokers will not log this change: %v", err)
	}
}

var settingKey = regexp.MustCompile(`[^,=\[\s]*\s*=`)

// commandLine gives the command with its options. It leaves out the operands, and each value that holds a
// KEY= which might be a secret's. A principal such as User:CN=alice holds none.
func commandLine(c *command.Call) string {
	mayBeSecret := func(match string) bool {
		key := strings.TrimRight(match, "= \t")
		return audit.IsSecret(key) && !admin.IsQuota(key)
	}
	words := []string{c.Typed}
	for _, flag := range c.FlagWords[:min(len(c.FlagWords), maxNoted)] {
		name, value, _ := strings.Cut(flag, "=")
		if !strings.HasSuffix(name, "principal") && slices.ContainsFunc(settingKey.FindAllString(value, -1), mayBeSecret) {
			flag = name + "=[hidden]"
		} else if value == "true" {
			flag = name
		}
		words = append(words, common.Clip(flag))
	}
	return strings.Join(words, " ")
}

package cli

import (
	"slices"
	"strings"

	"github.com/zurau-mq/zurau/tools/cli/acls"
	"github.com/zurau-mq/zurau/tools/cli/backup"
	"github.com/zurau-mq/zurau/tools/cli/command"
	"github.com/zurau-mq/zurau/tools/cli/configs"
	"github.com/zurau-mq/zurau/tools/cli/console"
	"github.com/zurau-mq/zurau/tools/cli/features"
	"github.com/zurau-mq/zurau/tools/cli/groups"
	"github.com/zurau-mq/zurau/tools/cli/image"
	"github.com/zurau-mq/zurau/tools/cli/logs"
	"github.com/zurau-mq/zurau/tools/cli/reassign"
	"github.com/zurau-mq/zurau/tools/cli/serve"
	"github.com/zurau-mq/zurau/tools/cli/storage"
	"github.com/zurau-mq/zurau/tools/cli/tokens"
	"github.com/zurau-mq/zurau/tools/cli/top"
	"github.com/zurau-mq/zurau/tools/cli/topics"
	"github.com/zurau-mq/zurau/tools/cli/transactions"
	"github.com/zurau-mq/zurau/tools/cli/znodes"
)

// commands lists every command, in the order of the help.
func commands() []command.Command {
	return []command.Command{
		serve.Dev(),
		serve.Cluster(),
		serve.Broker(),
		serve.BrokerStop(),
		serve.ZooKeeper(znodes.Copy()),
		serve.ZooKeeperStop(),

		topics.Command(),
		console.Producer(),
		console.Consumer(),
		groups.Command(),
		groups.OffsetChecker(),
		logs.GetOffsets(),
		groups.ExportOffsets(),
		groups.ImportOffsets(),
		transactions.Command(),
		top.Command(),
		logs.LogDirs(),
		logs.DeleteRecords(),
		backup.Backup(),
		backup.Restore(),
		logs.APIVersions(),
		configs.Command(),
		features.Command(),
		reassign.Command(),
		reassign.Rebalance(),
		reassign.LeaderElection(),
		reassign.PreferredElection(),
		acls.Command(),
		tokens.Command(),
		znodes.Shell(),
		znodes.SecurityMigration(),
		console.ProducerPerf(),
		console.ConsumerPerf(),
		storage.DumpLog(),
		storage.Verify(),
		storage.Recover(),
		storage.Replay(),
		storage.Check(),
		runClassCommand(),

		completionCommand(),
		versionCommand(),
		linksCommand(),
		image.Entry(commands),
	}
}

func linksCommand() command.Command {
	return command.Command{
		Name:     "links",
		Summary:  "Print the classic names that should link to this program.",
		Examples: []string{`for name in $(zurau links); do ln -s zurau "$name"; done`},
		Hidden:   true,
		Run: func(c *command.Call) error {
			c.Printf("%s\n", strings.Join(classicNames(), "\n"))
			return nil
		},
	}
}

func classicNames() (names []string) {
	for _, cmd := range commands() {
		if cmd.Classic != "" {
			names = append(names, cmd.Classic)
		}
	}
	return names
}

func runClassCommand() command.Command {
	return command.Command{
		Name:     "run-class",
		Classic:  "kafka-run-class.sh",
		Summary:  "Run the command that stands for one of Kafka's Java classes.",
		Operands: "[-daemon] [-name NAME] [-loggc] CLASS [options]",
		Examples: []string{"kafka-run-class.sh kafka.tools.GetOffsetShell --broker-list localhost:9092 --topic first"},
		RawArgs:  true,
		Run:      runClass,
	}
}

func runClass(c *command.Call) error {
	args := c.Operands
	var passed []string
	for ; len(args) > 0 && len(args[0]) > 0 && args[0][0] == '-'; args = args[1:] {
		switch {
		case args[0] == "-daemon":
			passed = append(passed, args[0])
		case args[0] == "-name" && len(args) > 1:
			args = args[1:]
		case args[0] != "-loggc":
			return command.Usagef("%s is not a recognized option before the class.", args[0])
		}
	}
	if len(args) == 0 {
		return command.Usagef("Name a class.")
	}
	var known []string
	for _, cmd := range commands() {
		if slices.Contains(cmd.Classes, args[0]) {
			return c.Dispatch("zurau "+cmd.Name, cmd, append(passed, args[1:]...))
		}
		known = append(known, cmd.Classes...)
	}
	return command.Usagef("Zurau has no command for the class %s.%s", args[0], command.Suggest(args[0], known))
}

// completionScript has urfave/cli list the words that may follow. It passes each
// option as "-", because the library would run a line that holds "--".
const completionScript = `_zurau() {
  local typed=("${COMP_WORDS[@]:0:$COMP_CWORD}") words
  typed=("${typed[@]/#\~/$HOME}")
  words=$("${typed[@]/#-*/-}" --generate-bash-completion 2>/dev/null)
  COMPREPLY=($(compgen -W "$words" -- "${COMP_WORDS[COMP_CWORD]}"))
}
complete -o default -F _zurau zurau %s
`

func completionCommand() command.Command {
	return command.Command{
		Name:     "completion",
		Summary:  "Print a script that completes commands and options in bash or zsh.",
		Operands: "bash|zsh",
		Examples: []string{`eval "$(zurau completion bash)"`},
		Run:      printCompletion,
	}
}

func printCompletion(c *command.Call) error {
	switch strings.Join(c.Operands, " ") {
	case "bash":
	case "zsh":
		c.Printf("(( $+functions[compdef] )) || { autoload -U compinit && compinit; }\nautoload -U bashcompinit && bashcompinit\n")
	default:
		return command.Usagef("Name the shell: bash or zsh.")
	}
	c.Printf(completionScript, strings.Join(classicNames(), " "))
	return nil
}

package cli

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/urfave/cli/v2"
)

func writeHelp(out io.Writer, program string, cmd command) {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintf(w, "%s\n\nUsage:\n", cmd.summary)
	if cmd.run != nil {
		usage := program
		if len(cmd.flags) > 0 {
			usage += " [options]"
		}
		fmt.Fprintf(w, "  %s\n", strings.TrimSpace(usage+" "+cmd.operands))
	}
	if len(cmd.subcommands) > 0 {
		fmt.Fprintf(w, "  %s COMMAND [options]\n\nCommands:\n", program)
	}
	for _, sub := range cmd.subcommands {
		if !sub.hidden {
			summary, _, _ := strings.Cut(sub.summary, "\n")
			fmt.Fprintf(w, "  %s\t%s\n", sub.name, summary)
		}
	}
	if len(cmd.flags) > 0 {
		fmt.Fprint(w, "\nOptions:\n")
	}
	for _, flag := range cmd.flags {
		fmt.Fprintf(w, "  %s\n", flagHelp(flag))
	}
	fmt.Fprintf(w, "\nExamples:\n  %s\n", strings.Join(cmd.examples, "\n  "))
	_ = w.Flush() // Standard output keeps its error for the last flush.
}

func flagHelp(flag cli.Flag) string {
	var usage, fallback string
	if doc, ok := flag.(cli.DocGenerationFlag); ok {
		usage = doc.GetUsage()
	}
	name := "--" + flag.Names()[0]
	value := "VALUE"
	if parts := strings.Split(usage, "`"); len(parts) >= 3 {
		value, usage = parts[1], strings.Join(parts, "")
	}
	switch flag := flag.(type) {
	case optionalFlag:
		value = "[" + value + "]"
	case *cli.StringSliceFlag:
		usage += " (repeatable)"
	case *cli.StringFlag:
		fallback = flag.DefaultText
	case *cli.IntFlag:
		fallback = flag.DefaultText
	}
	if takesValue(flag) {
		name += " " + value
	}
	if fallback != "" {
		usage += " (default " + fallback + ")"
	}
	return name + "\t" + usage
}

package cli

import (
	"bytes"
	"context"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// asProgram makes the test binary act as zurau, for the commands that start themselves again.
const asProgram = "TEST_AS_ZURAU"

func TestMain(m *testing.M) {
	if os.Getenv(asProgram) != "" {
		os.Exit(Main())
	}
	os.Exit(m.Run())
}

// A result is what a command line gave.
type result struct {
	t        *testing.T
	line     string
	status   int
	out, err string
}

// run runs a command line, whose words are apart by spaces, with some input.
func run(t *testing.T, input, line string, more ...string) result {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	var out, errOut transcript
	status := Run(ctx, Streams{strings.NewReader(input), &out, &errOut}, append(strings.Fields(line), more...))
	if ctx.Err() != nil {
		t.Fatalf("%s did not end:\n%s%s", line, out.String(), errOut.String())
	}
	return result{t, line, status, out.String(), errOut.String()}
}

// exits checks the status, and that the two outputs hold each text, give or take padding.
func (r result) exits(status int, texts ...string) result {
	r.t.Helper()
	if r.status != status {
		r.t.Fatalf("%s: status %d, want %d:\n%s%s", r.line, r.status, status, r.out, r.err)
	}
	for _, text := range texts {
		if !strings.Contains(squeeze(r.out+r.err), squeeze(text)) {
			r.t.Fatalf("%s: no %q in:\n%s%s", r.line, text, r.out, r.err)
		}
	}
	return r
}

// prints checks for success with exactly this standard output.
func (r result) prints(want string) {
	r.t.Helper()
	if r.exits(0).out != want {
		r.t.Fatalf("%s printed\n%q, want\n%q\n%s", r.line, r.out, want, r.err)
	}
}

func squeeze(text string) string { return strings.Join(strings.Fields(text), " ") }

// A transcript can be read while a command writes it.
type transcript struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (w *transcript) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.buffer.Write(p)
}

func (w *transcript) String() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.buffer.String()
}

func writeFile(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestUsageErrorsNameTheirCause(t *testing.T) {
	t.Parallel()
	for line, want := range map[string]string{
		"zurau":                                "Name a command.",
		"zurau zookeeper cpy":                  "Did you mean copy?",
		"zurau topic":                          "Did you mean topics?",
		"kafka-topics.sh --lsit":               "Did you mean --list?",
		"/opt/bin/kafka-topics --bootstrap x":  "Did you mean --bootstrap-server?",
		"zurau console-producer --zookeeper z": "connects by --bootstrap-server",
		"zurau topics --zookeeper z --delete=false --topic t":                              "--delete takes no value",
		"zurau configs --zookeeper z --alter --topic t --add-config a=1 --delete-config a": "a is both added and deleted",
		"zurau topics list":                                                       "Did you mean --list?",
		"zurau topics --topic a --topic b":                                        "--topic is given more than once",
		"zurau topics --topic --list":                                             "--topic needs a value",
		"zurau topics --partitions 0x10":                                          "--partitions needs a whole number",
		"zurau topics --partitions 4294967297":                                    "--partitions needs a whole number",
		"zurau topics --list":                                                     "exactly one of --zookeeper, --bootstrap-server",
		"zurau topics --list --delete":                                            "exactly one of --list",
		"zurau topics --zookeeper z --delete":                                     "Missing required option --topic",
		"zurau topics --bootstrap-server h -list":                                 "HOST:PORT, such as localhost:9092",
		"zurau topics --zookeeper z --create --topic t":                           "Missing required option --partitions",
		"zurau console-consumer --topic t --offset 1":                             "only with --partition",
		"zurau console-consumer --topic t --partition 0 --group g":                "group and partition",
		"zurau console-producer --topic t --producer-property acks":               "needs key=value",
		"zurau consumer-groups --zookeeper z --reset-offsets --group g --topic t": "exactly one of --to-earliest",
		"kafka-run-class.sh kafka.tools.GetOfsetShell":                            "Did you mean kafka.tools.GetOffsetShell?",
	} {
		if r := run(t, "", line).exits(1, want, "Examples:"); r.out != "" {
			t.Errorf("%s wrote to standard output: %s", line, r.out)
		}
	}
}

func TestFlagsMayFollowOperands(t *testing.T) {
	t.Parallel()
	cmd := command{operands: "FILE", flags: serverFlags(texts("override", ""), optionalText("codec", ""), bigNumber("by", ""))}
	line, err := splitArgs(cmd, strings.Fields("-daemon f --override a=1,2 --codec --by -5 --override=b=2 -- --g"))
	want := strings.Fields("--daemon=true --override=a=1,2 --codec= --by=-5 --override=b=2")
	if err != nil || !slices.Equal(line.flags, want) || !slices.Equal(line.operands, []string{"f", "--g"}) {
		t.Fatalf("got %+v, %v", line, err)
	}
}

func TestEveryHelpHasExamplesWithRealFlags(t *testing.T) {
	t.Parallel()
	var check func(path string, cmd command)
	check = func(path string, cmd command) {
		if len(cmd.examples) == 0 {
			t.Errorf("%s has no example", path)
		}
		run(t, "", path+" --help").exits(0, cmd.examples...)
		for _, word := range strings.Fields(strings.Join(cmd.examples, " ")) {
			if name, _, _ := strings.Cut(word, "="); strings.HasPrefix(name, "--") && !cmd.rawArgs && cmd.subcommands == nil && !slices.Contains(flagNames(cmd), name) {
				t.Errorf("an example of %s has %s", path, name)
			}
		}
		for _, sub := range cmd.subcommands {
			check(path+" "+sub.name, sub)
		}
	}
	for _, cmd := range commands() {
		check("zurau "+cmd.name, cmd)
	}
	for _, link := range strings.Fields(run(t, "", "zurau links").exits(0, "kafka-topics.sh").out) {
		run(t, "", link+" --help").exits(0, "Usage: "+link)
	}
}

func TestCompletionInBash(t *testing.T) {
	t.Parallel()
	script := run(t, "", "zurau completion bash").exits(0).out
	for typed, want := range map[string]string{
		"zurau topi": "topics", "bin/kafka-topics.sh --list --zoo": "--zookeeper", "zurau cluster stop --ki": "--kill", "zurau cluster sto": "stop",
	} {
		got, err := exec.Command("bash", "-c", script+"COMP_WORDS=("+typed+`); COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _zurau; echo "${COMPREPLY[*]}"`).CombinedOutput()
		if err != nil || string(got) != want+"\n" {
			t.Errorf("%s: got %q, %v", typed, got, err)
		}
	}
}

func TestLinesDoNotDependOnWhereReadsEnd(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		var input []byte
		for range random.IntN(30) {
			input = append(input, "ab\r\n"[random.IntN(4)])
		}
		want := strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(input)), "\n")
		if want[len(want)-1] == "" {
			want = want[:len(want)-1]
		}
		var got []string
		splitter := lineSplitter{limit: 100}
		for rest, last := input, false; !last; {
			n := random.IntN(len(rest) + 1)
			last = len(rest) == 0
			if err := splitter.split(rest[:n], last, func(line []byte) error { got = append(got, string(line)); return nil }); err != nil {
				t.Fatal(err)
			}
			rest = rest[n:]
		}
		if !slices.Equal(got, want) {
			t.Fatalf("%q gave %q, want %q", input, got, want)
		}
	}
}

func TestTimesAndDurations(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]int64{"1970-01-01T00:00:01.500": 1500, "1970-01-01T02:00:01.000+02:00": 1000, "1970-01-01T00:01:00Z": 60000} {
		if got, err := parseDateTime(text); got != want || err != nil {
			t.Errorf("%s: got %d, %v", text, got, err)
		}
	}
	for text, want := range map[string]time.Duration{"P1DT2H": 26 * time.Hour, "pt1m0.5s": 60500 * time.Millisecond, "P": 0, "P1M": 0, "5m": 0} {
		if got, err := parseISODuration(text); got != want || (err != nil) != (want == 0) {
			t.Errorf("%s: got %v, %v", text, got, err)
		}
	}
}

package harness

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const (
	// KafkaVersion is the Apache Kafka that Zurau is held against.
	KafkaVersion = "3.9.2"
	// LogBinding is the artifact without which Kafka's classes log nothing.
	LogBinding = "org.slf4j:slf4j-reload4j:1.7.36"
)

// KafkaClasspath has Kafka's broker, tools and Streams, and Apache ZooKeeper.
func KafkaClasspath(ctx context.Context) (string, error) {
	if dir := os.Getenv("KAFKA_LIBS"); dir != "" {
		if jars, _ := filepath.Glob(filepath.Join(dir, "kafka_*.jar")); len(jars) == 0 {
			return "", fmt.Errorf("KAFKA_LIBS names %s, which holds no kafka_*.jar", dir)
		}
		return filepath.Abs(filepath.Join(dir, "*"))
	}
	return Classpath(ctx,
		"org.apache.kafka:kafka_2.13:"+KafkaVersion,
		"org.apache.kafka:kafka-tools:"+KafkaVersion,
		"org.apache.kafka:kafka-streams:"+KafkaVersion,
		LogBinding)
}

// Classpath has the artifacts GROUP:ARTIFACT:VERSION and all that they need.
// Maven fetches them once, from wherever its own settings say.
func Classpath(ctx context.Context, coordinates ...string) (string, error) {
	var pom strings.Builder
	pom.WriteString("<project><modelVersion>4.0.0</modelVersion><groupId>zurau</groupId><artifactId>peers</artifactId><version>1</version><dependencies>\n")
	for _, c := range coordinates {
		parts := strings.Split(c, ":")
		if len(parts) != 3 || strings.ContainsAny(c, "<>&") {
			return "", fmt.Errorf("Maven coordinates %q: want GROUP:ARTIFACT:VERSION", c)
		}
		fmt.Fprintf(&pom, "<dependency><groupId>%s</groupId><artifactId>%s</artifactId><version>%s</version></dependency>\n", parts[0], parts[1], parts[2])
	}
	pom.WriteString("</dependencies></project>\n")
	dir, err := inCache("jars", pom.String(), func(dir string) error {
		if _, err := os.Stat(filepath.Join(dir, "libs")); err == nil {
			return nil
		}
		if err := os.WriteFile(filepath.Join(dir, "pom.xml"), []byte(pom.String()), 0o644); err != nil {
			return err
		}
		partial := filepath.Join(dir, "partial")
		if err := os.RemoveAll(partial); err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(ctx, setupLimit)
		defer cancel()
		mvn := Command{Args: []string{"mvn", "-B", "-q", "dependency:copy-dependencies", "-DoutputDirectory=" + partial}, Dir: dir}
		if _, err := mvn.Output(ctx); err != nil {
			return fmt.Errorf("fetching %s: %w", strings.Join(coordinates, ", "), err)
		}
		return os.Rename(partial, filepath.Join(dir, "libs"))
	})
	return filepath.Join(dir, "libs", "*"), err
}

// JVM is a way to run Java classes. The zero value starts fast and stays small,
// with KafkaClasspath.
type JVM struct {
	Classpath string
	// Heap, such as "1G", asks for the flags of Kafka's start scripts, with that fixed heap.
	Heap string
	// LogLevel is WARN if empty. The log goes to standard error.
	LogLevel string
	// Flags are added to the others.
	Flags []string
}

// Command runs a class, or a source file.
func (j JVM) Command(ctx context.Context, class string, args ...string) (Command, error) {
	var err error
	if j.Classpath == "" {
		if j.Classpath, err = KafkaClasspath(ctx); err != nil {
			return Command{}, err
		}
	}
	logging, err := log4jFile(j.LogLevel)
	if err != nil {
		return Command{}, err
	}
	flags := []string{"-Xmx512m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData"}
	if j.Heap != "" {
		flags = []string{"-Xmx" + j.Heap, "-Xms" + j.Heap, "-server", "-XX:+UseG1GC", "-XX:MaxGCPauseMillis=20",
			"-XX:InitiatingHeapOccupancyPercent=35", "-XX:+ExplicitGCInvokesConcurrent", "-XX:MaxInlineLevel=15", "-Djava.awt.headless=true"}
	}
	return Command{Args: slices.Concat([]string{"java"}, flags, j.Flags,
		[]string{"-Dlog4j.configuration=file:" + logging, "-cp", j.Classpath, class}, args)}, nil
}

func log4jFile(level string) (string, error) {
	if level == "" {
		level = "WARN"
	}
	text := "log4j.rootLogger=" + level + `, stderr
log4j.appender.stderr=org.apache.log4j.ConsoleAppender
log4j.appender.stderr.Target=System.err
log4j.appender.stderr.layout=org.apache.log4j.PatternLayout
log4j.appender.stderr.layout.ConversionPattern=[%d] %p %m (%c)%n
`
	const name = "log4j.properties"
	dir, err := inCache("log4j", text, func(dir string) error {
		if old, _ := os.ReadFile(filepath.Join(dir, name)); string(old) == text {
			return nil
		}
		return os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644)
	})
	return filepath.Join(dir, name), err
}

// Package examples holds the manual's programs. Each runs as a test, against a
// cluster in its own process.
package examples

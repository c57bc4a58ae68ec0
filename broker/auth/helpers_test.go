package auth

import (
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/sirupsen/logrus"
)

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func quietLog() *logrus.Entry { return logrus.NewEntry(&logrus.Logger{Out: io.Discard}) }

func tempFile(t *testing.T, data string) string {
	path := filepath.Join(t.TempDir(), "store")
	check(os.WriteFile(path, []byte(data), 0o600))
	return path
}

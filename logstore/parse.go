package logstore

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/zurau-mq/zurau/logstore/disk"
)

var errMalformed = errors.New("the file is malformed")

// unknownVersion is the error for a file that a later release may have written.
type unknownVersion int64

func (v unknownVersion) Error() string { return fmt.Sprintf("version %d is unknown", int64(v)) }

// foreignFile is the error for what the store does not understand, and so must not touch.
type foreignFile struct {
	path  string
	cause error
}

func (e *foreignFile) Error() string { return e.path + ": " + e.cause.Error() }

func (e *foreignFile) Unwrap() error { return e.cause }

func isForeign(err error) bool {
	_, foreign := errors.AsType[*foreignFile](err)
	return foreign
}

// readParsed parses a file, and reports false if it does not exist.
func readParsed[T any](fsys disk.FS, path string, parse func([]byte) (T, error)) (value T, found bool, err error) {
	data, err := disk.ReadFile(fsys, path)
	if err != nil {
		return value, false, missingIsFine(err)
	}
	if value, err = parse(data); err != nil {
		return value, false, &foreignFile{path, err}
	}
	return value, true, nil
}

// ownVersion is the format of the files that only Zurau writes.
const ownVersion = 1

// parseOwn reads one of those. The version is judged first and alone, since a
// later format need not fit T.
func parseOwn[T running | health](data []byte) (*T, error) {
	var head struct {
		Version int64 `json:"version"`
	}
	if json.Unmarshal(data, &head) != nil {
		return nil, errMalformed
	}
	if head.Version != ownVersion {
		return nil, unknownVersion(head.Version)
	}
	value := new(T)
	if json.Unmarshal(data, value) != nil {
		return nil, errMalformed
	}
	return value, nil
}

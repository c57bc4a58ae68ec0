package main

import (
	"bufio"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/logstore/batch"
	"github.com/zurau-mq/zurau/net/wire"
)

const bareReady = "listening"

// bareLoop is the most that any broker could do here. It reads the socket, checks
// checksums, decompresses, and writes or sends files, with no broker's logic.
type bareLoop struct {
	codec *batch.Codec
	files sync.Map // by name, for appending
}

// serveBare listens on a plaintext address and a TLS one.
func serveBare(addrs string) error {
	plainAddr, secureAddr, _ := strings.Cut(addrs, ",")
	key, keyErr := tls.LoadX509KeyPair(keyFile, keyFile)
	plain, plainErr := net.Listen("tcp", plainAddr)
	secure, secureErr := tls.Listen("tcp", secureAddr, &tls.Config{Certificates: []tls.Certificate{key}})
	if err := errors.Join(keyErr, plainErr, secureErr); err != nil {
		return err
	}
	fmt.Println(bareReady)
	loop, failed := &bareLoop{codec: batch.NewCodec()}, make(chan error)
	go func() { failed <- loop.accept(plain) }()
	go func() { failed <- loop.accept(secure) }()
	return <-failed
}

func (b *bareLoop) accept(l net.Listener) error {
	for {
		conn, err := l.Accept()
		if err != nil {
			return err
		}
		go func() {
			defer conn.Close()
			fmt.Fprintln(os.Stderr, b.serve(conn))
		}()
	}
}

func (b *bareLoop) serve(conn net.Conn) error {
	r, w := bufio.NewReader(conn), bufio.NewWriter(conn)
	readers := map[string]*os.File{}
	defer func() {
		for _, file := range readers {
			_ = file.Close()
		}
	}()
	frame, reply := make([]byte, 4), []byte(nil)
	for {
		if _, err := io.ReadFull(r, frame[:4]); err != nil {
			return err
		}
		size := int(binary.BigEndian.Uint32(frame))
		frame = slices.Grow(frame[:0], size)[:size]
		if _, err := io.ReadFull(r, frame); err != nil {
			return err
		}
		header, rest, err := wire.ParseRequestHeader(frame)
		if err != nil {
			return err
		}
		if header.Key == kmsg.Fetch {
			err = fetchBare(conn, readers, rest)
		} else if reply, err = b.produce(reply[:0], rest); err == nil {
			// Replies to requests that came together leave together.
			if _, err = w.Write(reply); r.Buffered() == 0 || size > r.Size() {
				err = w.Flush()
			}
		}
		if err != nil {
			return err
		}
	}
}

func fileName(topic string, partition int32) string {
	return topic + "-" + strconv.Itoa(int(partition))
}

func (b *bareLoop) produce(dst, rest []byte) ([]byte, error) {
	req := kmsg.ProduceRequest{Version: produceVersion}
	if err := wire.DecodeRequest(&req, rest); err != nil {
		return nil, err
	}
	for _, p := range req.Topics[0].Partitions {
		records := batch.Batch(p.Records)
		var err error
		if records.Compression() == batch.None {
			err = records.CheckCRC()
		} else {
			_, err = b.codec.Validate(records, &batch.Rules{Version: produceVersion, MaxBytes: math.MaxInt32, MaxBefore: math.MaxInt64, MaxAfter: math.MaxInt64})
		}
		if err == nil {
			err = b.append(fileName(req.Topics[0].Topic, p.Partition), records)
		}
		if err != nil {
			return nil, err
		}
	}
	return wire.AppendResponse(dst, 0, &kmsg.ProduceResponse{Version: produceVersion, Topics: []kmsg.ProduceResponseTopic{{}}})
}

func (b *bareLoop) append(name string, data []byte) error {
	file, ok := b.files.Load(name)
	if !ok {
		opened, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
		if err != nil {
			return err
		}
		file, _ = b.files.LoadOrStore(name, opened)
	}
	_, err := file.(*os.File).Write(data)
	return err
}

// fetchBare answers with a length and the next bytes of each file, which go by sendfile.
func fetchBare(conn net.Conn, readers map[string]*os.File, rest []byte) (err error) {
	req := kmsg.FetchRequest{Version: fetchVersion}
	if err := wire.DecodeRequest(&req, rest); err != nil {
		return err
	}
	partitions := req.Topics[0].Partitions
	if _, err := conn.Write(binary.BigEndian.AppendUint32(nil, uint32(len(partitions))*uint32(partitions[0].PartitionMaxBytes))); err != nil {
		return err
	}
	for _, p := range partitions {
		name := fileName(req.Topics[0].Topic, p.Partition)
		if readers[name] == nil {
			readers[name], err = os.Open(name)
		} else if p.FetchOffset == 0 {
			_, err = readers[name].Seek(0, io.SeekStart)
		}
		if err == nil {
			_, err = io.CopyN(conn, readers[name], int64(p.PartitionMaxBytes))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Package zkmeta keeps a cluster's metadata in ZooKeeper, in Apache Kafka's
// znodes and formats. It is the only importer of the ZooKeeper client library.
//
// A Session is exactly one ZooKeeper session: once that has expired, nothing
// more is sent. Its methods are safe for concurrent use. They wait out a lost
// connection until their context ends, and a write whose context ended may or
// may not have landed. Paths are relative to the chroot.
//
// Methods on many znodes pipeline their reads and batch their writes. They
// return one result per input, in order, and an error that concerns them all.
package zkmeta

package cli

import "errors"

var errNeedsBroker = errors.New("topics are created and altered with --bootstrap-server")

func (s zookeeperTopics) create(string, topicChange) error { return errNeedsBroker }
func (s zookeeperTopics) alter(string, topicChange) error  { return errNeedsBroker }

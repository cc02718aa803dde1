package gridengine

import (
	"fmt"
	"slices"
	"strings"

	"gridfield/client"
)

// AllQueue is Grid Engine's usual queue. It stands for the default one, unless a queue has that name.
const AllQueue = "all.q"

// QueueName returns the name under which one of the queues is shown.
func QueueName(name string, queues []client.Queue) string {
	if name != "" && name != client.DefaultQueue {
		return name
	}
	if slices.ContainsFunc(queues, func(q client.Queue) bool { return q.Name == AllQueue }) {
		return client.DefaultQueue
	}
	return AllQueue
}

// QueueMatches reports whether a pattern picks one of the queues, by either of its names.
func QueueMatches(pattern, name string, queues []client.Queue) bool {
	return Matches(pattern, name) || Matches(pattern, QueueName(name, queues))
}

// pickQueue returns the first of the wanted queues that the user may use, and the host that came with it.
// If they may use none, it returns one for the cluster to refuse.
func pickQueue(wanted []string, queues []client.Queue) (queue, host string, _ error) {
	// A pattern such as * means the default queue before any other.
	queues = slices.Clone(queues)
	if i := slices.IndexFunc(queues, func(q client.Queue) bool { return q.Name == client.DefaultQueue }); i > 0 {
		queues[0], queues[i] = queues[i], queues[0]
	}
	for _, instance := range wanted {
		pattern, at, _ := strings.Cut(instance, "@")
		for _, q := range queues {
			if !QueueMatches(pattern, q.Name, queues) {
				continue
			}
			if queue, host = q.Name, at; q.Allowed {
				return queue, host, nil
			}
		}
	}
	if queue == "" {
		return "", "", UnknownQueue(strings.Join(wanted, ","))
	}
	return queue, host, nil
}

// UnknownQueue is a request for a queue that there is not.
type UnknownQueue string

func (q UnknownQueue) Error() string {
	return fmt.Sprintf("Job was rejected because job requests unknown queue %q", string(q))
}

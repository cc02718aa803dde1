package sge

import (
	"encoding/xml"
	"fmt"
	"slices"
	"strings"

	"gridfield/client"
	"gridfield/internal/gridengine"
)

// queueType says that a queue takes batch and interactive jobs.
const queueType = "BI"

// instance is a queue on one node. All of a node's queues share its slots.
type instance struct {
	name  string
	queue client.Queue
	node  client.Node
	rows  []row
}

func instancesOn(node client.Node, queues []client.Queue, rows []row) (instances []instance) {
	for _, queue := range queues {
		in := instance{name: gridengine.QueueName(queue.Name, queues), queue: queue, node: node}
		for _, r := range rows {
			if r.node == node.Name && gridengine.QueueName(r.job.Queue, queues) == in.name {
				in.rows = append(in.rows, r)
			}
		}
		instances = append(instances, in)
	}
	return instances
}

func (in instance) fullName() string { return in.name + "@" + in.node.Name }

func (in instance) slots() string { return fmt.Sprintf("0/%d/%d", in.node.SlotsUsed, in.node.Slots) }

// state is u for a node that does not answer, and d where no task may start.
func (in instance) state() string {
	switch {
	case in.node.State == client.NodeDown:
		return "u"
	case in.node.State != client.NodeUp || in.queue.Paused:
		return "d"
	}
	return ""
}

// loadOf returns the average over five minutes.
func loadOf(node client.Node, unknown string) string {
	if len(node.Load) < 2 || node.State == client.NodeDown {
		return unknown
	}
	return fmt.Sprintf("%.2f", node.Load[1])
}

func (l *listing) instances() (instances []instance, _ error) {
	nodes, err := l.cluster.Nodes(l.ctx)
	for _, node := range nodes {
		instances = append(instances, instancesOn(node, l.queues, l.rows)...)
	}
	slices.SortStableFunc(instances, func(a, b instance) int { return strings.Compare(a.name, b.name) })
	return slices.DeleteFunc(instances, func(in instance) bool { return !l.queuePicked(in.queue.Name, in.node.Name) }), err
}

func (l *listing) printByInstance() error {
	instances, err := l.instances()
	if err != nil {
		return err
	}
	instances = slices.DeleteFunc(instances, func(in instance) bool { return l.has("-ne") && len(in.rows) == 0 })
	if l.has("-xml") {
		return l.printXML(l.document(instances))
	}
	printRow := func(r row) {
		l.printf("%s %5d %s\n", r.head(), r.slots, r.taskColumn())
		l.printRequests(r)
	}
	l.printf("queuename                      qtype resv/used/tot. load_avg arch          states\n")
	for _, in := range instances {
		l.printf("%s\n%-30.30s %-5s %-14s %-8s %-13s %s\n",
			strings.Repeat("-", 81), in.fullName(), queueType, in.slots(), loadOf(in.node, "-NA-"), gridengine.Arch(in.node.Arch), in.state())
		for _, r := range in.rows {
			printRow(r)
		}
	}
	section := running
	for _, r := range l.rows {
		if r.phase != section {
			section = r.phase
			title := strings.Repeat(" - "+map[phase]string{pending: "PENDING", finished: "FINISHED"}[section]+" JOBS", 5)
			l.printf("\n%s\n%s\n%[1]s\n", strings.Repeat("#", len(title)+1), title)
		}
		if r.phase != running {
			printRow(r)
		}
	}
	return nil
}

// clusterQueue sums a queue's instances.
type clusterQueue struct {
	Name      string `xml:"name"`
	Load      string `xml:"load"`
	Used      int    `xml:"used"`
	Reserved  int    `xml:"resv"`
	Available int    `xml:"available"`
	Total     int    `xml:"total"`
	Alarmed   int    `xml:"temp_disabled"`
	Disabled  int    `xml:"manual_intervention"`
}

func sumOf(instances []instance) clusterQueue {
	queue := instances[0].queue
	sum := clusterQueue{Name: instances[0].name, Used: queue.SlotsUsed, Load: "-NA-"}
	var load, cpus float32
	for _, in := range instances {
		if sum.Total += in.node.Slots; in.state() != "" {
			sum.Disabled += in.node.Slots
		} else {
			sum.Available += max(0, in.node.Slots-in.node.SlotsUsed)
		}
		if loadOf(in.node, "") != "" && in.node.CPUs > 0 {
			load, cpus = load+in.node.Load[1], cpus+float32(in.node.CPUs)
			sum.Load = fmt.Sprintf("%.2f", load/cpus)
		}
	}
	if queue.Slots > 0 {
		sum.Total, sum.Available = min(sum.Total, queue.Slots), min(sum.Available, max(0, queue.Slots-queue.SlotsUsed))
	}
	return sum
}

func (l *listing) printClusterQueues() error {
	instances, err := l.instances()
	if err != nil {
		return err
	}
	var sums []clusterQueue
	for _, queue := range l.queues {
		if own := slices.DeleteFunc(slices.Clone(instances), func(in instance) bool { return in.queue.Name != queue.Name }); len(own) > 0 {
			sums = append(sums, sumOf(own))
		}
	}
	if l.has("-xml") {
		return l.printXML(struct {
			XMLName xml.Name       `xml:"job_info"`
			Sums    []clusterQueue `xml:"cluster_queue_summary"`
		}{Sums: sums})
	}
	l.printf("CLUSTER QUEUE                   CQLOAD   USED    RES  AVAIL  TOTAL aoACDS  cdsuE  \n%s\n", strings.Repeat("-", 80))
	for _, q := range sums {
		l.printf("%-30.30s %7s %6d %6d %6d %6d %6d %6d \n", q.Name, q.Load, q.Used, q.Reserved, q.Available, q.Total, q.Alarmed, q.Disabled)
	}
	return nil
}

package sge

import (
	"encoding/xml"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"gridfield/client"
	"gridfield/internal/gridengine"
)

// unknown stands for what the nodes do not report.
const unknown = "-"

type namedValue struct {
	Name  string `xml:"name,attr"`
	Value string `xml:",chardata"`
}

type host struct {
	Name   string       `xml:"name,attr"`
	Values []namedValue `xml:"hostvalue"`
	Queues []hostQueue  `xml:"queue"`
	Jobs   []hostJob    `xml:"job"`

	instances []instance
}

type hostQueue struct {
	Name   string       `xml:"name,attr"`
	Values []namedValue `xml:"queuevalue"`
}

type hostJob struct {
	ID     client.JobID `xml:"name,attr"`
	Values []namedValue `xml:"jobvalue"`
}

func newHost(name string, known map[string]string) host {
	h := host{Name: name}
	for _, key := range strings.Fields("arch_string num_proc m_socket m_core m_thread load_avg mem_total mem_used swap_total swap_used") {
		value, found := known[key]
		if !found {
			value = unknown
		}
		h.Values = append(h.Values, namedValue{key, value})
	}
	return h
}

// scaled words a size with its unit, such as 23.5G.
func scaled(size int64, decimals int) string {
	value, unit := float64(size), ""
	for _, next := range []string{"K", "M", "G", "T"} {
		if value >= 1024 {
			value, unit = value/1024, next
		}
	}
	return fmt.Sprintf("%.*f%s", decimals, value, unit)
}

func qhost(c *call) error {
	hosts, err := c.hosts()
	switch {
	case err != nil:
		return err
	case c.has("-h") && len(hosts) == 1:
		return fmt.Errorf("no node is called %q", strings.Join(c.values["-h"], ","))
	case c.has("-xml"):
		return c.printXML(struct {
			XMLName xml.Name `xml:"qhost"`
			Hosts   []host   `xml:"host"`
		}{Hosts: hosts})
	}
	const layout = "%-23s %-12s %4s %4s %4s %4s %5s %7s %7s %7s %7s\n"
	c.printf(layout, "HOSTNAME", "ARCH", "NCPU", "NSOC", "NCOR", "NTHR", "LOAD", "MEMTOT", "MEMUSE", "SWAPTO", "SWAPUS")
	c.printf("%s\n", strings.Repeat("-", 94))
	for _, h := range hosts {
		columns := []any{h.Name}
		for _, v := range h.Values {
			columns = append(columns, v.Value)
		}
		c.printf(layout, columns...)
		for _, in := range h.instances {
			if c.has("-q") {
				c.printf("   %-20s %-5s %-13s %s\n", in.name, queueType, in.slots(), in.state())
			}
			for _, r := range in.rows {
				c.printf("   %s %-10.10s MASTER %s\n", r.head(), in.fullName(), r.taskColumn())
			}
		}
	}
	return nil
}

func (c *call) hosts() ([]host, error) {
	nodes, err := c.cluster.Nodes(c.ctx)
	var queues []client.Queue
	if err == nil && (c.has("-q") || c.has("-j")) {
		queues, _, err = c.cluster.Queues(c.ctx)
	}
	var rows []row
	if err == nil && c.has("-j") {
		var jobs []client.JobInfo
		if jobs, err = c.jobs(0); err == nil {
			rows, err = c.rows(jobs, false)
		}
	}
	hosts := []host{newHost("global", nil)}
	for _, node := range slices.DeleteFunc(nodes, func(n client.Node) bool { return !c.picks("-h", n.Name) && !c.picks("-h", n.Host) }) {
		h := newHost(node.Name, map[string]string{
			"arch_string": gridengine.Arch(node.Arch), "num_proc": strconv.Itoa(node.CPUs), "m_thread": strconv.Itoa(node.CPUs),
			"load_avg": loadOf(node, unknown), "mem_total": scaled(node.Memory, 1),
		})
		for _, in := range instancesOn(node, queues, rows) {
			h.add(in, c.has("-q"))
		}
		hosts = append(hosts, h)
	}
	return hosts, err
}

func (h *host) add(in instance, withQueue bool) {
	if h.instances = append(h.instances, in); withQueue {
		h.Queues = append(h.Queues, hostQueue{in.name, []namedValue{
			{"qtype_string", queueType}, {"slots_used", strconv.Itoa(in.node.SlotsUsed)}, {"slots", strconv.Itoa(in.node.Slots)}, {"state_string", in.state()},
		}})
	}
	for _, r := range in.rows {
		h.Jobs = append(h.Jobs, hostJob{r.job.ID, []namedValue{
			{"job_name", r.job.Name}, {"job_owner", r.job.User}, {"job_state", r.state()}, {"queue_name", in.fullName()}, {"taskid", r.tasks},
		}})
	}
}

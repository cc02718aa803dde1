package tree

import (
	"log/slog"

	"google.golang.org/protobuf/proto"

	"gridfield/internal/wire"
)

// Delivery is orders for one session, with the launches that they need.
type Delivery struct {
	Session     uint64
	Orders      *wire.Orders
	Attachments []*Attachment
}

// Letter is ready to be sealed. It holds at most one attachment, so that its size has a bound.
type Letter struct {
	session     uint64
	text        []byte
	attachments [][]byte
	err         error
}

// Write does the part of sending that tells nobody anything, and so need not wait for a commit.
func Write(deliveries ...Delivery) []Letter {
	letters := make([]Letter, 0, len(deliveries))
	for _, delivery := range deliveries {
		for i := range max(1, len(delivery.Attachments)) {
			content, letter := &wire.Letter{}, Letter{session: delivery.Session}
			if i < len(delivery.Attachments) {
				content.Keys, letter.attachments = []*wire.AttachmentKey{delivery.Attachments[i].key}, [][]byte{delivery.Attachments[i].sealed}
			}
			// The orders go in the last.
			if i >= len(delivery.Attachments)-1 {
				content.Orders = delivery.Orders
			}
			letter.text, letter.err = proto.Marshal(content)
			letters = append(letters, letter)
		}
	}
	return letters
}

// Send never blocks. A delivery is lost only if its session ends.
func (r *Root) Send(deliveries ...Delivery) { r.Post(Write(deliveries...)) }

// Post is the rest of Send, after Write.
func (r *Root) Post(letters []Letter) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.post(letters)
}

func (r *Root) post(letters []Letter) {
	batches := map[*link][]item{}
	for _, letter := range letters {
		m := r.sessions[letter.session]
		if m == nil || !m.attached {
			continue
		}
		top, route := m.route()
		if letter.err != nil {
			slog.Error("cannot write orders", "node", m.node.Name, "error", letter.err)
			top.link.close()
			continue
		}
		envelope := &wire.Envelope{Session: m.session, Route: route, Sealed: m.down.sealText(letter.text)}
		batches[top.link] = append(batches[top.link], item{envelope: envelope, attachments: letter.attachments})
	}
	for l, items := range batches {
		l.outbox.put(items...)
	}
}

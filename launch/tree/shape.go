package tree

import (
	"container/list"
	"slices"

	"gridfield/internal/wire"
)

// member is a node's place in the tree, for one session.
type member struct {
	session  uint64
	node     *wire.Node
	parent   *member
	children []*member
	depth    int
	// attached is set once the node's first report has arrived. Only then can it be a parent.
	attached bool
	// vacancy is its place among its site's vacancies, while it has one.
	vacancy  *list.Element
	down, up *channel
	// link is set for the root's own children.
	link *link
}

// site is the part of the tree in one site. A child is always in its parent's, so the link between sites is crossed only at the root.
type site struct {
	// tops counts the root's children.
	tops int
	// vacancies has, for each depth from 1, the members with room for a child. Those with children come first,
	// since filling one parent before the next keeps the relays few.
	vacancies []*list.List
	// waiting are the nodes for which there is no room yet, in order of arrival.
	waiting []*applicant
}

// applicant is a node that waits for a place.
type applicant struct {
	node *wire.Node
	// admitted is closed once ticket or err is set.
	admitted chan struct{}
	ticket   *wire.Ticket
	err      error
	gaveUp   bool
}

// findParent returns the member nearest the root that has room for a child, or nil.
func (s *site) findParent(root *member, fanout int) *member {
	if s.tops < fanout {
		return root
	}
	for _, level := range s.vacancies {
		if first := level.Front(); first != nil {
			return first.Value.(*member)
		}
	}
	return nil
}

// offer says whether a member has room for a child.
func (s *site) offer(m *member, room bool) {
	for len(s.vacancies) < m.depth {
		s.vacancies = append(s.vacancies, list.New())
	}
	level := s.vacancies[m.depth-1]
	switch listed := m.vacancy != nil; {
	case room == listed:
	case listed:
		level.Remove(m.vacancy)
		m.vacancy = nil
	case len(m.children) > 0:
		m.vacancy = level.PushFront(m)
	default:
		m.vacancy = level.PushBack(m)
	}
}

// route returns the root's child on the way to m, and the sessions after it.
func (m *member) route() (top *member, rest []uint64) {
	rest = make([]uint64, m.depth-1)
	for top = m; top.depth > 1; top = top.parent {
		rest[top.depth-2] = top.session
	}
	return top, rest
}

func (m *member) top() *member {
	for m.depth > 1 {
		m = m.parent
	}
	return m
}

// subtree returns m and all beneath it.
func (m *member) subtree() []*member {
	all := []*member{m}
	for i := 0; i < len(all); i++ {
		all = append(all, all[i].children...)
	}
	return all
}

func (m *member) disown(child *member) {
	m.children = slices.DeleteFunc(m.children, func(other *member) bool { return other == child })
}

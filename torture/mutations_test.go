package torture

var mutations = []mutation{
	{"reads skip their checksum", []promise{rightBytes}, []edit{{
		"fsnode/store/reader.go", "int64(n) != fragment.Size || !sums.Describes(fragment.Size, fragment.Checksum)", "int64(n) != fragment.Size",
	}}},
	{"a task's input is not checked", []promise{rightBytes}, []edit{{
		"launch/agent/input.go", "err := store.Check(in.file, in.replica)", "var err error",
	}}},
	{"a write is acknowledged with one copy", []promise{durable}, []edit{{
		"fsnode/server.go", "if len(request.Chain) == 0 {", "if true {",
	}}},
	{"a slow change is acknowledged before it commits", []promise{durable, linearizable}, []edit{{
		"meta/change.go", "result, err := s.Group.CommitEach(c.request, c.user, ops...)", `result, err := &state.Result{}, error(nil)
		answer := make(chan func(), 1)
		go func() {
			r, e := s.Group.CommitEach(c.request, c.user, ops...)
			answer <- func() { result, err = r, e }
		}()
		select {
		case take := <-answer:
			take()
		case <-time.After(300 * time.Millisecond):
		}`,
	}}},
	{"a deposed leader answers reads", []promise{linearizable}, []edit{
		{"meta/greet.go", "if t == nil {", "if t == nil && false {"},
		{"meta/caller.go", "commits := method ==", `if method == wire.Meta_List_FullMethodName {
			return wire.ToStatus(s.serveCall(ctx, &term{ctx: ctx}, method, call))
		}
		commits := method ==`},
	}},
	// A put then trips over its own first try, and fails for no fault of any daemon.
	{"a retried change is applied again", []promise{linearizable, namedCauses}, []edit{{
		"meta/change.go", "s.Group.CommitEach(c.request, ", "s.Group.CommitEach(nil, ",
	}}},
	{"trimming drops a last copy", []promise{durable}, []edit{{
		"meta/repair/batch.go", "mark(node, wire.MarkReplica_DROPPED, step.Keep)", `for _, node := range append(step.Keep, node) {
			mark(node, wire.MarkReplica_DROPPED, []uint32{})
		}`,
	}}},
	{"a node keeps what it is told to delete", []promise{converges}, []edit{{
		"fsnode/store/store.go", "func (s *Store) Remove(id []byte) error {", "func (s *Store) Remove(id []byte) error { return nil }; func (s *Store) unused(id []byte) error {",
	}}},
	{"a file appears without its last fragment", []promise{allOrNothing}, []edit{{
		"client/put.go", "p.commit(ctx, fragments, p.publication())", "p.commit(ctx, fragments[:max(1, len(fragments)-1)], p.publication())",
	}}},
	{"a rerun's output is printed twice", []promise{once}, []edit{{
		"client/cursor.go", "again := min(int64(len(p)), c.written-c.offset);", "again := int64(0);",
	}}},
	{"descendants are left alive", []promise{noOrphans}, []edit{{
		"launch/proc/runner.go", "if !childless {", "if !childless && false {",
	}}},
	{"a launch makes a handshake", []promise{noHandshakes}, []edit{{
		"internal/daemon/node.go", "n.agent.Obey(orders, launches)", `n.agent.Obey(orders, launches)
		if len(launches) > 0 {
			go func() {
				if conn, err := n.creds.Dial(context.Background(), n.config.Profile.Servers[0], session.AnyMeta, session.Calls); err == nil {
					conn.Close()
				}
			}()
		}`,
	}}},
	{"any certificate will do", []promise{closedByDefault}, []edit{{
		"internal/session/profile.go", "tls.RequireAndVerifyClientCert", "tls.RequireAnyClientCert",
	}}},
	{"gossip is not encrypted", []promise{closedByDefault}, []edit{{
		"gossip/gossip.go", "config.EnableCompression = false", "config.EnableCompression, config.SecretKey = false, nil",
	}}},
	{"a client waits for output that is lost", []promise{noHangs}, []edit{{
		"client/cursor.go", "if rerun || latest.call != t.call {", "if false {",
	}}},
}

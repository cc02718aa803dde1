package consensus

import (
	"testing"

	"github.com/hashicorp/raft"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"gridfield/internal/wire"
	"gridfield/meta/state"
)

func TestUnknownFieldsAreNotStored(t *testing.T) {
	store, err := state.Open("")
	if err != nil {
		t.Fatal(err)
	}
	defer store.Close()
	records := &wire.Records{Header: 1}
	records.ProtoReflect().SetUnknown(protowire.AppendBytes(protowire.AppendTag(nil, 99, protowire.BytesType), make([]byte, 100_000)))
	data, err := proto.Marshal(&wire.Command{Version: state.Format, Ops: []*wire.Op{{Op: &wire.Op_Publish{Publish: &wire.Publish{Path: []byte("/f"), Records: records}}}}})
	if err != nil {
		t.Fatal(err)
	}
	machine{store: store}.Apply(&raft.Log{Index: 1, Data: data})
	entry, err := state.Read(store, func(tx *state.Tx) (*wire.Entry, error) { return tx.As("").Stat("/f", false) })
	if stored := entry.GetInode().GetRecords(); !proto.Equal(stored, &wire.Records{Header: 1}) {
		t.Errorf("%d bytes were stored, %v", proto.Size(stored), err)
	}
}
